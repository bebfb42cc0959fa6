"""Embeddings, scatters and searches."""

import torch

from braze import ops
from braze._core import Dim, Tensor
from braze._registry import Results, register

aten = torch.ops.aten


@register(aten.embedding)
def embedding(weight: Tensor, indices: Tensor, padding_idx: int, **_for_the_gradient: object) -> Tensor:
    return ops.embedding(indices, weight, padding_idx=None if padding_idx < 0 else padding_idx)


@register(aten._embedding_bag, aten._embedding_bag_forward_only)
def embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    mode: int,
    per_sample_weights: Tensor | None,
    include_last_offset: bool,
    padding_idx: int,
    **_for_the_gradient: object,
) -> Results:
    bags = ops.embedding_bag(
        indices,
        weight,
        offsets=offsets,
        mode=mode,
        per_sample_weights=per_sample_weights,
        include_last_offset=include_last_offset,
        padding_idx=None if padding_idx < 0 else padding_idx,
    )
    if mode != 2:
        return bags, None, None, None
    # For each element of a bag, the first of its indices that gives the maximum. An empty bag has 0.
    count = indices.size(0)
    places = ops.unsqueeze(ops.arange(count), 1)
    owners = ops.expand(ops.searchsorted(offsets.to(torch.int64), places, right=True) - 1, [count, weight.size(1)])
    rows, maxima = ops.embedding(indices, weight), ops.pad(bags, [0, 0, 0, 1])
    is_maximum = ((rows == ops.gather(maxima, 0, owners)) | ops.isnan(rows)) & ops.unsqueeze(indices != padding_idx, 1)
    firsts = ops.scatter_reduce(ops.full(maxima.shape, count), 0, owners, ops.where(is_maximum, places, count), "amin")
    return (
        bags,
        None,
        None,
        ops.take(ops.pad(indices, [0, 1]), ops.narrow(firsts, 0, 0, bags.size(0))).to(offsets.dtype),
    )


@register(aten.put.default)
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    written = ops.index_put(ops.flatten(x), [ops.flatten(index)], ops.flatten(source), accumulate=accumulate)
    return ops.reshape(written, x.shape)


@register(aten.repeat_interleave.Tensor)
def repeat_positions(repeats: Tensor, output_size: Dim | None) -> Tensor:
    return ops.repeat_interleave(ops.arange(repeats.size(0), dtype=repeats.dtype), repeats, output_size=output_size)


@register(aten.scatter.reduce, aten.scatter.value_reduce)
def scatter_combining(x: Tensor, dim: int, index: Tensor, source: Tensor | float, reduce: str) -> Tensor:
    if not isinstance(source, Tensor) or source.dim() < index.dim():
        source = ops.full(index.shape, source, dtype=x.dtype)
    return ops.scatter_reduce(x, dim, index, source, {"add": "sum", "multiply": "prod"}[reduce])


@register(aten.index_reduce)
def index_reduce(x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool) -> Tensor:
    along_dim = [-1 if each == dim % source.dim() else 1 for each in range(source.dim())]
    spread = ops.expand(ops.reshape(index, along_dim), source.shape)
    return ops.scatter_reduce(x, dim, spread, source, reduce, include_self=include_self)


@register(aten.searchsorted)
def searchsorted(
    sorted_sequence: Tensor, values: Tensor, out_int32: bool, right: bool, side: str | None, sorter: Tensor | None
) -> Tensor:
    in_order = sorted_sequence if sorter is None else ops.gather(sorted_sequence, -1, sorter)
    return ops.searchsorted(in_order, values, out_int32=out_int32, right=right or side == "right")


@register(aten._unique2)
def unique(x: Tensor, return_inverse: bool, return_counts: bool, **_sorted: bool) -> Results:
    values, inverse, counts = ops.unique_all(x)
    nothing = ops.empty([0], dtype=torch.int64)
    return values, inverse if return_inverse else nothing, counts if return_counts else nothing


@register(aten.gather.default)
def gather(x: Tensor, dim: int, index: Tensor, sparse_grad: bool) -> Tensor:
    """PyTorch lets an empty index have any dtype."""
    return ops.gather(x, dim, index if index.dtype == torch.int32 else index.to(torch.int64))


@register(aten.embedding_renorm)
def embedding_renorm(x: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> Tensor:
    rows = ops.index(x, [ops.flatten(indices)])
    norms = ops.norm(rows, norm_type, 1, keepdim=True)
    return ops.index_put(
        x, [ops.flatten(indices)], ops.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    )
