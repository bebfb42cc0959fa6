"""The built-in lowerings. An operator of Braze stands for the ATen operator of its name, and these add the others."""

from braze._lowerings import by_name  # noqa: I001 (first, so that the others replace some of its entries)
from braze._lowerings import (
    attention,
    basics,
    convolution,
    foreach,
    fourier,
    gradients,
    indexing,
    linalg,
    losses,
    normalization,
    order_statistics,
    pooling,
    prims,
    random,
    transformer,
)

__all__ = [
    "attention",
    "basics",
    "by_name",
    "convolution",
    "foreach",
    "fourier",
    "gradients",
    "indexing",
    "linalg",
    "losses",
    "normalization",
    "order_statistics",
    "pooling",
    "prims",
    "random",
    "transformer",
]
