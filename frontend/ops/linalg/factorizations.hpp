// The factorizations, with no checks and no derivatives. Small matrices are written out entry by entry, so that they
// fuse and each takes a lane. Larger ones are routines.
#pragma once
#include "braze/tensor.hpp"

namespace braze::frontend {

/// The position of the first pivot that has failed, counted from 1, or 0.
Tensor status_of(const Tensor& has_failed);

struct LuFactors {
  Tensor packed;
  Tensor pivots;  // as LAPACK gives them
  Tensor order;   // row i of the factors' product is row order[i] of the matrix
  Tensor status;
};
LuFactors factor_lu(const Tensor& a);

/// With `is_adjoint` it solves with the adjoint, from the same factors.
Tensor solve_by_lu(const Tensor& a, const Tensor& b, bool is_adjoint);
Tensor solve_lower(const Tensor& lower, const Tensor& b);

/// These read the lower triangle. Where a pivot fails, Cholesky's diagonal is not positive.
Tensor factor_cholesky(const Tensor& a);
Tensor find_eigenvalues(const Tensor& a);
Tensor find_eigenvectors(const Tensor& a);

/// The rows of `b` in that order, and back.
Tensor rows_in_order(const Tensor& b, const Tensor& order);
Tensor rows_from_order(const Tensor& b, const Tensor& order);

}  // namespace braze::frontend
