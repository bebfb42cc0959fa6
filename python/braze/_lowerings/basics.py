"""Copies, and the operators that differ from Braze's by an argument or a result."""

from typing import Any

import torch

from braze import ops
from braze._core import Dim, Tensor
from braze._registry import Results, register

aten = torch.ops.aten


@register(aten._to_copy, torch.ops.prims.convert_element_type)
def to_copy(x: Tensor | float, dtype: torch.dtype) -> Tensor:
    return x.to(dtype) if isinstance(x, Tensor) else ops.full([], x, dtype=dtype)


@register(aten.copy_)
def copy_(x: Tensor, src: Tensor) -> Tensor:
    return x.copy_(src)


@register(aten.copy)
def copy(x: Tensor, src: Tensor) -> Tensor:
    return ops.empty_like(x).copy_(src)


@register(aten.view.dtype, aten.view_copy.dtype)
def reinterpret(x: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype != x.dtype:
        raise NotImplementedError("Braze cannot read the bits of one dtype as another")
    return x


@register(aten.t, aten.t_copy)
def t(x: Tensor) -> Tensor:
    return ops.transpose(x, 0, -1)


@register(aten.empty_strided, aten.empty_permuted)
def empty_in_any_order(size: list[Dim], _order: list[Dim], dtype: torch.dtype) -> Tensor:
    return ops.empty(size, dtype=dtype)


@register(aten.arange)
def arange(end: Any, dtype: torch.dtype, *, start: Any = 0, step: Any = 1) -> Tensor:
    numbers = ops.arange(start, end, step, dtype=dtype)
    if dtype.is_floating_point or not any(isinstance(each, float) for each in (start, step)):
        return numbers
    # PyTorch counts with the bounds as they are, and then truncates them.
    return (int(start) + int(step) * ops.arange(numbers.size(0))).to(dtype)


@register(aten.diagonal_scatter)
def diagonal_scatter(x: Tensor, src: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    result = ops.clone(x)
    ops.diagonal(result, offset, dim1, dim2).copy_(src)
    return result


@register(aten._softmax)
def softmax(x: Tensor, dim: int, _half_to_float: bool, dtype: torch.dtype) -> Tensor:
    return ops.softmax(x, dim, dtype=dtype)


@register(aten._log_softmax)
def log_softmax(x: Tensor, dim: int, _half_to_float: bool, dtype: torch.dtype) -> Tensor:
    return ops.log_softmax(x, dim, dtype=dtype)


@register(aten._safe_softmax)
def safe_softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    is_masked = ops.all(ops.isneginf(x), dim, keepdim=True)
    return ops.where(is_masked, 0, ops.softmax(ops.where(is_masked, 0, x), dim, dtype=dtype))


@register(aten._prelu_kernel)
def prelu(x: Tensor, weight: Tensor) -> Tensor:
    per_channel = x.dim() == weight.dim() > 1 and weight.numel() == weight.size(1)
    if not per_channel and weight.numel() != 1:
        raise NotImplementedError("its slopes vary along another dimension than the channels")
    return ops.prelu(x, ops.flatten(weight))


@register(aten.log_sigmoid_forward)
def log_sigmoid(x: Tensor) -> Results:
    return ops.logsigmoid(x), ops.exp(-ops.abs(x))


@register(aten._cdist_forward)
def cdist(a: Tensor, b: Tensor, p: float, _compute_mode: int | None) -> Tensor:
    return ops.cdist(a, b, p)


@register(aten._euclidean_dist)
def euclidean_distances(a: Tensor, b: Tensor) -> Tensor:
    return ops.cdist(a, b)


@register(aten.reflection_pad1d, aten.reflection_pad2d, aten.reflection_pad3d)
def pad_reflecting(x: Tensor, padding: list[Dim]) -> Tensor:
    return ops.pad(x, padding, mode="reflect")


@register(aten.replication_pad1d, aten.replication_pad2d, aten.replication_pad3d)
def pad_replicating(x: Tensor, padding: list[Dim]) -> Tensor:
    return ops.pad(x, padding, mode="replicate")


@register(aten.frexp.Tensor)
def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    wide = x.to(torch.float64)
    exponent = ops.where(ops.isfinite(x) & (x != 0), ops.floor(ops.log2(ops.abs(wide))) + 1, 0)
    half = ops.floor(exponent / 2)  # the whole power could overflow
    mantissa = wide * ops.exp2(-half) * ops.exp2(half - exponent)
    is_short = (ops.abs(mantissa) < 0.5) & (x != 0)  # the logarithm has rounded up
    return ops.where(is_short, mantissa * 2, mantissa).to(x.dtype), (exponent - is_short.to(torch.float64)).to(
        torch.int32
    )
