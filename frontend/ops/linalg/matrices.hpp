// What the operators on batches of matrices share.
#pragma once
#include "braze/detail/components.hpp"
#include "braze/ops.hpp"
#include "frontend/ops/common/views.hpp"
#include "frontend/tracing/own_derivative.hpp"

namespace braze::frontend {

void require_matrices(const Tensor& a, std::string_view role = "matrix");
void require_square(const Tensor& a, std::string_view role = "matrix");
double epsilon_of(DType dtype);

inline Tensor diagonal_of(const Tensor& a) { return diagonal(a, 0, -2, -1); }
inline Shape batch_of(const Tensor& a) { return part_of(a.shape(), 0, a.dim() - 2); }
/// The batch of `a`, and then those sizes.
inline Shape batch_and(const Tensor& a, const Shape& sizes) { return spliced(a.shape(), a.dim() - 2, a.dim(), sizes); }
inline Tensor identity_like(const Tensor& a) { return eye(a.size(-2), a.size(-1), {a.dtype()}); }
/// Undoes a broadcast, for a cotangent.
Tensor sum_to(const Tensor& x, const Shape& shape);

/// Whether `b` is a vector for each matrix, as PyTorch decides that.
bool is_vector_for(const Tensor& a, const Tensor& b);

/// The lower triangle of `a`, and its adjoint above that. The diagonal is real.
Tensor hermitian_from(const Tensor& a);

/// A result of a routine, which has no derivative.
Tensor result_of(ir::Op routine, int position, const Tensor& a, const Shape& sizes, std::optional<DType> dtype = {});

}  // namespace braze::frontend
