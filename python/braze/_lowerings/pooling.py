"""The results of pooling that Braze lacks."""

import functools
import math

import torch

from braze import ops
from braze._core import Dim, Tensor
from braze._registry import Results, register

aten = torch.ops.aten


def _adaptive_max_pool(rank: int, x: Tensor, output_size: list[Dim]) -> Results:
    # The first largest element in row-major order, found one dimension at a time from the last.
    largest = x
    positions = ops.expand(ops.reshape(ops.arange(math.prod(x.shape[-rank:])), x.shape[-rank:]), x.shape)
    for dim in range(-1, -rank - 1, -1):
        size, count = x.size(dim), output_size[dim]
        numbers = ops.unsqueeze(ops.arange(count), 1)
        members = numbers * size // count + ops.arange((size + count - 1) // count + 1)
        windows = [*[None] * (x.dim() + dim), ops.minimum(members, ((numbers + 1) * size - 1) // count)]
        largest, chosen = ops.max(ops.index(largest, windows), dim, keepdim=True)
        largest = ops.squeeze(largest, dim)
        positions = ops.squeeze(ops.gather(ops.index(positions, windows), dim, chosen), dim)
    return getattr(ops, f"adaptive_max_pool{rank}d")(x, output_size), positions


def _fractional_max_pool(
    rank: int, x: Tensor, kernel_size: list[int], output_size: list[int], random_samples: Tensor
) -> Results:
    planes = ops.reshape(x, [-1, *x.shape[-rank:]])
    samples = ops.reshape(ops.narrow(random_samples, 0, 0, x.size(0) if x.dim() == rank + 2 else 1), [-1, rank])
    places = ops.zeros([planes.size(0), 1, 1], dtype=torch.int64)  # of each window's members
    for dim, (window, count) in enumerate(zip(kernel_size, output_size, strict=True)):
        room = planes.size(dim + 1) - window
        sample = ops.narrow(samples, 1, dim if rank == 3 else 1 - dim, 1)  # in two dimensions the width comes first
        pitch = ops.full([], room, dtype=x.dtype) / max(int(count) - 1, 1)
        starts = ((ops.arange(count) + sample) * pitch).to(torch.int64) - (sample * pitch).to(torch.int64)
        starts = ops.where(ops.arange(count) == count - 1, room, starts)
        members = ops.reshape(starts, [-1, 1, count, 1, 1]) + ops.arange(window)
        places = ops.unsqueeze(ops.unsqueeze(places, 2), 4) * planes.size(dim + 1) + members
        places = ops.flatten(ops.flatten(places, 3), 1, 2)
    values = ops.reshape(ops.gather(ops.flatten(planes, 1), 1, ops.flatten(places, 1)), places.shape)
    largest, chosen = ops.max(values, 2, keepdim=True)
    shape = [*x.shape[:-rank], *output_size]
    return ops.reshape(largest, shape), ops.reshape(ops.gather(places, 2, chosen), shape)


for pooled in (2, 3):
    register(getattr(aten, f"adaptive_max_pool{pooled}d"))(functools.partial(_adaptive_max_pool, pooled))
    register(getattr(aten, f"fractional_max_pool{pooled}d"))(functools.partial(_fractional_max_pool, pooled))
