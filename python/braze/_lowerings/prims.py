"""The primitives in which some of PyTorch's decompositions, and Dynamo's, end."""

import torch
import torch._inductor.inductor_prims  # defines fma

from braze import ops
from braze._core import Dim, Tensor
from braze._registry import register

prims = torch.ops.prims


@register(prims.iota)
def iota(length: Dim, start: Dim, step: Dim, dtype: torch.dtype, **_unused: object) -> Tensor:
    return (start + step * ops.arange(length)).to(dtype)


@register(prims.broadcast_in_dim)
def broadcast_in_dim(x: Tensor, shape: list[Dim], broadcast_dimensions: list[int]) -> Tensor:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return ops.expand(ops.reshape(x, [sizes.get(dim, 1) for dim in range(len(shape))]), shape)


@register(prims.fma)
def fma(a: Tensor | float, b: Tensor | float, c: Tensor) -> Tensor:
    return ops.addcmul(c, a, b)
