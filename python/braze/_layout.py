"""Gives results the strides that PyTorch expects of them."""

import torch

from braze import ops
from braze._core import Tensor
from braze._symbolic import hint


def memory_order(example: torch.Tensor) -> list[int]:
    """The dimensions from the outermost to the innermost."""

    def key(dim: int) -> tuple[int, bool]:
        return -hint(example.stride(dim)), hint(example.size(dim)) == 1

    return sorted(range(example.dim()), key=key)


def inverse(order: list[int]) -> list[int]:
    return [order.index(dim) for dim in range(len(order))]


def is_dense(example: torch.Tensor) -> bool:
    """Whether its elements fill their range of memory, each once."""
    span = 1
    for dim in reversed(memory_order(example)):
        size, stride = hint(example.size(dim)), hint(example.stride(dim))
        if size > 1 and stride != span:
            return not hint(example.numel())
        span *= size
    return True


def laid_out_like(tensor: Tensor, example: torch.Tensor) -> Tensor:
    """A dense copy, whose dimensions lie in memory in the order of the example's."""
    order = memory_order(example)
    return ops.permute(ops.clone(ops.permute(tensor, order)), inverse(order))
