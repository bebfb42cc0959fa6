"""The programs of science.py, in PyTorch."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from science import NAMES, Science


def unrolled(count: int, step: Callable[[Any], Any], state: Any) -> Any:
    for _ in range(count):
        state = step(state)
    return state


_IN_PYTORCH = Science(
    xp=torch,
    as_floats=lambda x: x,
    as_integers=lambda x: x.long(),
    repeat=unrolled,
    stft=lambda x, size, hop: torch.stft(x, size, hop, window=torch.hann_window(size), return_complex=True),
    cholesky_solve=torch.cholesky_solve,
    jacobians=lambda function: torch.func.vmap(torch.func.jacrev(function)),
    scatter_add=lambda x, index, source: x.scatter_add(0, index, source),
)
SCIENCE = {name: functools.partial(_IN_PYTORCH.workload, name) for name in NAMES}
