// These are written over the public transforms, so a checked call sees only those.
#include "braze/jacobians.hpp"

#include "braze/ops.hpp"

namespace braze::detail {
namespace {

Shape followed_by(Shape first, const Shape& second) {
  for (const Dim& size : second) first.push_back(size);
  return first;
}

void require_reals(const char* name, const char* role, const Tensor& x) {
  if (!is_floating_point(x.dtype()))
    fail(std::string(name) + ": the " + role + " must be floating-point, and is " + std::string(to_string(x.dtype())));
}

/// For each element of `x`, a tensor like it that is 1 there alone.
Tensor basis_of(const char* name, const char* role, const Tensor& x) {
  require_reals(name, role, x);
  return reshape(eye(x.numel(), {.dtype = x.dtype()}), followed_by({x.numel()}, x.shape()));
}

}  // namespace

Tensor jacobian_by_columns(const TensorFunction& f, const Tensor& x) {
  auto column = [&](const Tensor& tangent) { return jvp(f, std::tuple(x), {tangent}).second; };
  const Tensor columns = vmap(column, {.out_dim = -1})(basis_of("jacfwd", "argument", x));
  Shape shape = columns.shape();
  shape.pop_back();
  return reshape(columns, followed_by(shape, x.shape()));
}

Tensor jacobian_by_rows(const TensorFunction& f, const Tensor& x) {
  require_reals("jacrev", "argument", x);
  const auto both = vjp(f, x);
  auto row = [&](const Tensor& cotangent) { return std::get<0>(both.second(cotangent)); };
  return reshape(vmap(row)(basis_of("jacrev", "result", both.first)), followed_by(both.first.shape(), x.shape()));
}

}  // namespace braze::detail
