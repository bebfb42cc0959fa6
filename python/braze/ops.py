"""Braze's C++ operators, for use in a lowering. The fields of an options struct are keywords."""

from collections.abc import Callable
from typing import Any

from braze._core import Tensor
from braze._operators import OPERATORS as _OPERATORS

__all__ = sorted(_OPERATORS)
globals().update(_OPERATORS)

# For type checkers: these give several tensors, and all others one.
_Several = Callable[..., Any]
attention_with_logsumexp: _Several
broadcast_tensors: _Several
chunk: _Several
cummax: _Several
cummin: _Several
kthvalue: _Several
linalg_cholesky_ex: _Several
linalg_eig: _Several
linalg_eigh: _Several
linalg_inv_ex: _Several
linalg_lu: _Several
linalg_lu_factor_ex: _Several
linalg_qr: _Several
linalg_slogdet: _Several
linalg_solve_ex: _Several
linalg_svd: _Several
lu_unpack: _Several
max: _Several
max_pool1d_with_indices: _Several
max_pool2d_with_indices: _Several
max_pool3d_with_indices: _Several
median: _Several
meshgrid: _Several
min: _Several
sort: _Several
split: _Several
split_with_sizes: _Several
std_mean: _Several
topk: _Several
unbind: _Several
unique_all: _Several
var_mean: _Several


def __getattr__(name: str) -> Callable[..., Tensor]:
    raise AttributeError(f"Braze has no operator called {name!r}")
