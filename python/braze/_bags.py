"""The gradients of `embedding_bag` from its own arguments. PyTorch's read further results, whose shapes vary."""

from typing import Any

import torch

aten = torch.ops.aten
_MEAN, _MAX = 1, 2


def _bags_of(indices: Any, offsets: Any) -> Any:
    return torch.searchsorted(offsets, torch.arange(indices.shape[0], device=offsets.device), right=True) - 1


def _rows_for(grad: Any, indices: Any, offsets: Any, padding_idx: int, takes_mean: bool = False) -> Any:
    """For each index, the gradient of its bag."""
    bags = _bags_of(indices, offsets)
    counts = (indices != padding_idx) & (bags < grad.shape[0])
    rows = torch.nn.functional.pad(grad, (0, 0, 0, 1))
    if takes_mean:
        rows = rows / bags.new_zeros(rows.shape[0]).index_add(0, bags, counts.long()).clamp_min(1)[:, None]
    return torch.where(counts[:, None], rows.index_select(0, bags), 0)


def _of_weight(
    grad: Any,
    indices: Any,
    offsets: Any,
    _offset2bag: Any,
    _bag_size: Any,
    maximum_indices: Any,
    num_weights: int,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    per_sample_weights: Any,
    padding_idx: int = -1,
) -> Any:
    if sparse or scale_grad_by_freq:
        return NotImplemented
    zeros = grad.new_zeros(num_weights, grad.shape[1])
    if mode == _MAX:
        members = (indices != padding_idx).long()
        sizes = members.new_zeros(offsets.shape[0]).index_add(0, _bags_of(indices, offsets), members)[: len(grad), None]
        return zeros.scatter_add(0, maximum_indices.long(), torch.where(sizes > 0, grad, 0))
    rows = _rows_for(grad, indices, offsets, padding_idx, mode == _MEAN)
    return zeros.index_add(0, indices, rows if per_sample_weights is None else rows * per_sample_weights[:, None])


def _of_sample_weights(
    grad: Any, weight: Any, indices: Any, offsets: Any, _offset2bag: Any, _mode: int, padding_idx: int = -1
) -> Any:
    return (_rows_for(grad, indices, offsets, padding_idx) * weight.index_select(0, indices)).sum(1)


DECOMPOSITIONS = {
    aten._embedding_bag_backward.default: _of_weight,
    aten._embedding_bag_per_sample_weights_backward.default: _of_sample_weights,
}
