#include "frontend/ops/linalg/matrices.hpp"

namespace braze::frontend {

void require_matrices(const Tensor& a, std::string_view role) {
  require_rank(a, role, 2);
  if (!admits(ir::DTypes::real, ir::real_type(a.dtype())))
    reject("the {} must be f32, f64, c64 or c128, and is {}", role, to_string(a.dtype()));
}

void require_square(const Tensor& a, std::string_view role) {
  require_matrices(a, role);
  if (a.size(-2) != a.size(-1)) reject("the {} must be square, and has the shape {}", role, show(a.shape()));
}

double epsilon_of(DType dtype) {
  return ir::real_type(dtype) == f64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
  const int64_t added = x.dim() - std::ssize(shape);
  std::vector<int> dims = dims_between(0, added);
  for (int d = static_cast<int>(added); d < x.dim(); ++d) {
    if (x.size(d) != shape[d - added]) dims.push_back(d);
  }
  return dims.empty() ? x : reshape(sum(x, dims), shape);
}

bool is_vector_for(const Tensor& a, const Tensor& b) {
  return b.dim() == 1 || (b.dim() == a.dim() - 1 && b.shape() == part_of(a.shape(), 0, a.dim() - 1));
}

Tensor hermitian_from(const Tensor& a) {
  const Tensor both = tril(a) + adjoint(tril(a, -1));
  return is_complex(a.dtype()) ? where(identity_like(a) == 1, real(both), both) : both;
}

Tensor result_of(ir::Op routine, int position, const Tensor& a, const Shape& sizes, std::optional<DType> dtype) {
  return emit(routine, {a}, dtype.value_or(a.dtype()), batch_and(a, sizes), {.position = position});
}

}  // namespace braze::frontend
