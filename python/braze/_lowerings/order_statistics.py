"""Reductions that follow from a sort, and histograms."""

import torch

from braze import ops
from braze._core import Tensor
from braze._registry import Results, register

aten = torch.ops.aten


def _picked(x: Tensor, dim: int, keepdim: bool, *lists: Tensor) -> Results:
    """`x` is a position along `dim`, in each of the lists."""
    chosen = [ops.gather(each, dim, x) for each in lists]
    return tuple(each if keepdim else ops.squeeze(each, dim) for each in chosen)


@register(aten.nanmedian.dim)
def nanmedian(x: Tensor, dim: int, keepdim: bool) -> Results:
    numbers = ops.sum(~ops.isnan(x), dim, keepdim=True)
    return _picked(ops.clamp_min(numbers - 1, 0) // 2, dim, keepdim, *ops.sort(x, dim=dim))


@register(aten.nanmedian.default)
def nanmedian_of_all(x: Tensor) -> Tensor | None:
    return nanmedian(ops.flatten(x), 0, False)[0]


@register(aten.mode.default)
def mode(x: Tensor, dim: int, keepdim: bool) -> Results:
    """The least of the most frequent values, and its last position."""
    if x.dim() == 0:
        return ops.clone(x), ops.zeros([], dtype=torch.int64)
    values, positions = ops.sort(ops.movedim(x, dim, -1), dim=-1)
    places = ops.arange(values.size(-1))
    is_first = (values != ops.roll(values, [1], -1)) | (places == 0)
    lengths = places - ops.cummax(ops.where(is_first, places, 0), -1)[0]
    longest = ops.argmax(lengths, -1, keepdim=True)
    return _picked(
        ops.movedim(longest, -1, dim), dim, keepdim, *(ops.movedim(each, -1, dim) for each in (values, positions))
    )


@register(aten.histc.default)
def histc(x: Tensor, bins: int, min: float, max: float) -> Tensor:
    x = ops.flatten(x)
    if x.numel() == 0:
        return ops.zeros([bins], dtype=x.dtype)
    low, high = (ops.amin(x), ops.amax(x)) if min == max else (ops.full([], each, dtype=x.dtype) for each in (min, max))
    low, high = ops.where(low == high, low - 1, low), ops.where(low == high, high + 1, high)
    ops.take(ops.zeros([1]), (~(ops.isfinite(high - low) & (low < high))).to(torch.int64))  # PyTorch then raises
    is_inside = (x >= low) & (x <= high)
    places = ops.where(is_inside, (x - low) * bins / (high - low), 0).to(torch.int64)
    counts = ops.scatter_add(
        ops.zeros([bins], dtype=torch.int64), 0, ops.clamp_max(places, bins - 1), is_inside.to(torch.int64)
    )
    return counts.to(x.dtype)
