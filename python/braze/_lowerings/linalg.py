"""PyTorch's own forms of the factorizations, which also give what its backward formulas reuse."""

from typing import Any

import torch

from braze import ops
from braze._core import Tensor
from braze._registry import register

aten = torch.ops.aten


@register(aten._linalg_check_errors)
def check_errors(info: Tensor, api_name: str, is_matrix: bool) -> None:
    """A status other than 0 is an index out of bounds. PyTorch then runs the piece again, and raises its own error."""
    ops.take(ops.zeros([1]), ops.abs(info))


@register(aten._linalg_solve_ex)
def solve_ex(A: Tensor, B: Tensor, left: bool) -> Any:
    x, info = ops.linalg_solve_ex(A, B, left=left)
    return x, *ops.linalg_lu_factor_ex(A)[:2], info


def _factors_for_backward(A: Tensor, is_contiguous: bool) -> Any:
    """PyTorch factors the transpose of a contiguous matrix, which is how LAPACK sees that."""
    return ops.linalg_lu_factor_ex(ops.transpose(A, -2, -1) if is_contiguous else A)[:2]


@register(aten._linalg_det)
def det(A: Tensor, is_contiguous: bool) -> Any:
    return ops.linalg_det(A), *_factors_for_backward(A, is_contiguous)


@register(aten._linalg_slogdet)
def slogdet(A: Tensor, is_contiguous: bool) -> Any:
    return *ops.linalg_slogdet(A), *_factors_for_backward(A, is_contiguous)


@register(aten._linalg_eigh)
def eigh(A: Tensor, UPLO: str, compute_v: bool) -> Any:
    values, vectors = ops.linalg_eigh(A, upper=UPLO.upper() == "U")
    _require_numbers(values)
    return values, vectors if compute_v else ops.zeros([0], dtype=A.dtype)


@register(aten._linalg_svd)
def svd(A: Tensor, full_matrices: bool, compute_uv: bool) -> Any:
    u, values, vh = ops.linalg_svd(A, full_matrices=full_matrices)
    _require_numbers(values)
    none = ops.zeros([0], dtype=A.dtype)
    return (u, values, vh) if compute_uv else (none, values, none)


def _require_numbers(values: Tensor) -> None:
    """Where Braze gives NaN, PyTorch may raise."""
    check_errors(ops.isnan(values).to(torch.int64), "", False)


@register(aten.triangular_solve)
def triangular_solve(b: Tensor, A: Tensor, upper: bool, transpose: bool, unitriangular: bool) -> Any:
    matrix = ops.transpose(A, -2, -1) if transpose else A
    x = ops.linalg_solve_triangular(matrix, b, upper=upper != transpose, unitriangular=unitriangular)
    return x, ops.expand(A, [*x.shape[:-2], *A.shape[-2:]])


@register(aten.lu_unpack)
def lu_unpack(LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool, unpack_pivots: bool) -> Any:
    if not unpack_pivots:  # which may then be undefined
        count = min(LU_data.size(-2), LU_data.size(-1))
        LU_pivots = ops.ones([*LU_data.shape[:-2], count], dtype=torch.int32)
    none = ops.zeros([0], dtype=LU_data.dtype)
    p, lower, upper = ops.lu_unpack(LU_data, LU_pivots)
    return p if unpack_pivots else none, lower if unpack_data else none, upper if unpack_data else none
