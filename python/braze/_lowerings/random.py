"""Random operators that ATen has and Braze builds from its own."""

import math

import torch

from braze import ops
from braze._core import Dim, Error, Generator, Tensor
from braze._registry import Results, register

aten = torch.ops.aten
prims = torch.ops.prims


@register(aten.native_dropout)
def dropout(x: Tensor, p: float, train: bool | None, generator: Generator) -> Results:
    factors = ops.dropout(
        ops.ones_like(x, dtype=torch.promote_types(x.dtype, torch.float32)), p, train, generator=generator
    )
    return x * factors, factors != 0


@register(aten.bernoulli.p, aten.bernoulli.Tensor)
def bernoulli(x: Tensor, p: Tensor | float, generator: Generator) -> Tensor:
    if isinstance(p, float | int) and not 0 <= p <= 1:
        raise Error(f"bernoulli: p must be from 0 to 1, and is {p}")
    dtype = torch.promote_types(p.dtype if isinstance(p, Tensor) else x.dtype, torch.float32)
    return ops.bernoulli(ops.empty_like(x, dtype=dtype).copy_(p), generator=generator).to(x.dtype)


@register(aten.randint_like.default)
def randint_like(x: Tensor, high: Dim, dtype: torch.dtype, generator: Generator) -> Tensor:
    return ops.randint_like(x, 0, high, dtype=dtype, generator=generator)


@register(aten.uniform)
def uniform(x: Tensor, low: float, high: float, generator: Generator) -> Tensor:
    return ops.uniform_like(x, low, high, generator=generator)


@register(aten.exponential)
def exponential(x: Tensor, lambd: float, generator: Generator) -> Tensor:
    """Never 0 or infinity by an end of the uniform range, since `gumbel_softmax` takes its logarithm."""
    if not x.dtype.is_floating_point or not 0 < lambd < math.inf:
        raise Error(f"exponential: needs floats and a positive finite rate, and got {x.dtype} and {lambd}")
    wide, narrow = torch.finfo(torch.promote_types(x.dtype, torch.float32)), torch.finfo(x.dtype)
    draws = ops.rand_like(x, dtype=getattr(torch, wide.dtype), generator=generator)
    waits = ops.log(ops.clamp_min(draws, wide.eps / 4)) / -lambd
    return ops.clamp_min(waits, narrow.smallest_normal * narrow.eps).to(x.dtype)


@register(aten.normal.Tensor_float, aten.normal.float_Tensor, aten.normal.Tensor_Tensor)
def normal(mean: Tensor | float, std: Tensor | float, dtype: torch.dtype, generator: Generator) -> Tensor:
    return ops.normal(mean, std, generator=generator).to(dtype)


@register(aten.normal_functional)
def normal_like(x: Tensor, mean: float, std: float, generator: Generator) -> Tensor:
    if isinstance(std, float | int) and not std >= 0:
        raise Error(f"normal: std must not be negative, and is {std}")
    return mean + std * ops.randn_like(x, generator=generator)


@register(prims.normal)
def normal_of_shape(
    shape: list[Dim], mean: float, std: float, dtype: torch.dtype, generator: Generator, **_unused: object
) -> Tensor:
    return mean + std * ops.randn(shape, dtype=dtype, generator=generator)
