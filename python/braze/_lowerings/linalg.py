"""PyTorch's own forms of the factorizations, which also give what its backward formulas reuse."""

import string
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


@register(aten.linalg_vector_norm)
def vector_norm(x: Tensor, ord: float, dim: Any, keepdim: bool, dtype: torch.dtype) -> Tensor:
    """With no `dtype` in the call it is that of the result, which is real."""
    return ops.norm(x, ord, dim, keepdim=keepdim, dtype=dtype.to_complex() if x.dtype.is_complex else dtype)


@register(aten._linalg_solve_ex)
def solve_ex(A: Tensor, B: Tensor, left: bool) -> Any:
    x, info = ops.linalg_solve_ex(A, B, left=left)
    return x, *ops.linalg_lu_factor_ex(A)[:2], info


def _factors_for_backward(A: Tensor, is_contiguous: bool) -> Any:
    """PyTorch factors the transpose of a contiguous real matrix, which is how LAPACK sees that."""
    return ops.linalg_lu_factor_ex(ops.transpose(A, -2, -1) if is_contiguous and not A.dtype.is_complex else A)[:2]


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


@register(aten.linalg_eig)
def eig(A: Tensor) -> Any:
    values, vectors = ops.linalg_eig(A)
    _require_numbers(values)
    return values, vectors


@register(aten.linalg_eigvals, aten._linalg_eigvals)
def eigvals(A: Tensor) -> Any:
    return eig(A)[0]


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


def _reflected(x: Tensor, vectors: Tensor, tau: Tensor, is_adjoint: bool = False) -> Tensor:
    """Q x, or with its adjoint, where Q is a product of Householder's reflections."""
    rows = ops.unsqueeze(ops.arange(vectors.size(-2)), 1)
    used = ops.narrow(vectors, -1, 0, tau.size(-1))
    columns = ops.arange(tau.size(-1))
    v = ops.where(rows > columns, used, (rows == columns).to(used.dtype))
    # Q = 1 - V T V*, and T solves (1 + diag(tau) U) T = diag(tau), with U the strict upper triangle of V* V.
    scales = ops.unsqueeze(tau, -1)
    t = ops.linalg_solve_triangular(scales * (ops.adjoint(v) @ v), ops.diag_embed(tau), upper=True, unitriangular=True)
    return x - v @ ((ops.adjoint(t) if is_adjoint else t) @ (ops.adjoint(v) @ x))


@register(aten.linalg_householder_product)
def householder_product(x: Tensor, tau: Tensor) -> Tensor:
    return _reflected(ops.eye(x.size(-2), x.size(-1), dtype=x.dtype), x, tau)


@register(aten.ormqr)
def ormqr(x: Tensor, input2: Tensor, input3: Tensor, left: bool, transpose: bool) -> Tensor:
    if left:
        return _reflected(input3, x, input2, transpose)
    return ops.adjoint(_reflected(ops.adjoint(input3), x, input2, not transpose))


@register(aten._trilinear)
def trilinear(
    i1: Tensor,
    i2: Tensor,
    i3: Tensor,
    expand1: list[int],
    expand2: list[int],
    expand3: list[int],
    sumdim: list[int],
    unroll_dim: int,
) -> Tensor:
    letters = string.ascii_letters[: i1.dim() + len(expand1)]

    def without(dims: list[int]) -> str:
        return "".join(each for dim, each in enumerate(letters) if dim not in dims)

    return ops.einsum(f"{without(expand1)},{without(expand2)},{without(expand3)}->{without(sumdim)}", [i1, i2, i3])


if hasattr(aten, "linalg_polar"):  # not in the oldest PyTorch that is supported

    @register(aten.linalg_polar)
    def polar(A: Tensor) -> Any:
        u, values, vh = svd(A, False, True)
        return u @ vh, ops.adjoint(vh) @ (ops.unsqueeze(values, -1) * vh)


if hasattr(aten, "linalg_matrix_sqrth"):

    @register(aten.linalg_matrix_sqrth)
    def matrix_sqrth(x: Tensor) -> Tensor:
        values, vectors = eigh(x, "L", True)
        return (vectors * ops.unsqueeze(ops.sqrt(ops.clamp_min(values, 0)), -2)) @ ops.adjoint(vectors)  # type: ignore[no-any-return]
