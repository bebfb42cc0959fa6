// Norms, powers and products.
#include <cmath>

#include "braze/control.hpp"
#include "frontend/ops/linalg/matrices.hpp"

namespace braze {

using namespace frontend;

namespace {

using MatrixReduction = std::function<Tensor(const Tensor&)>;

Tensor reduce_matrices(const Tensor& a, const Dims& dim, const SumOptions& options, const MatrixReduction& reduction) {
  require_rank(a, "matrix", 2);
  require_inexact(a);
  std::vector<int> dims = wrap_dims(dim, a.dim());
  if (dim.is_all() || dims.size() != 2) reject("needs the two dimensions of the matrix");
  Tensor result = reduction(movedim(a.to(options.dtype.value_or(a.dtype())), dims, {-2, -1}));
  std::ranges::sort(dims);
  return options.keepdim ? unsqueeze(unsqueeze(result, dims[0]), dims[1]) : result;
}

/// A singular matrix has an infinite one.
Tensor condition_by(const Tensor& a, const MatrixReduction& norm_of) {
  const auto [inverse, status] = linalg::inv_ex(a);
  return where(status == 0, norm_of(a) * norm_of(inverse), infinity);
}

/// Taylor's series, for a norm of at most 1. Horner's rule runs over blocks of four terms, which saves most products.
Tensor exp_of_small(const Tensor& x) {
  constexpr int block = 4;
  constexpr int terms = 20;  // whose factorial is past 1 / epsilon
  const Tensor second = matmul(x, x), fourth = matmul(second, second);
  const std::array<Tensor, block> powers{identity_like(x), x, second, matmul(second, x)};
  Tensor total;
  for (int first = terms - block; first >= 0; first -= block) {
    total = total.defined() ? matmul(total, fourth) : zeros_like(x);
    for (int k = block; k-- > 0;) total = total + powers[k] / std::tgamma(first + k + 1);
  }
  return total;
}

Tensor largest_column(const Tensor& a) {
  return amax(sum(abs(detach(a)), -2, {.keepdim = true}), -1, {.keepdim = true});
}

/// The exponential of [[a, g], [0, a]] has the derivative along `g` in its corner.
Tensors through_exp(const Tensor& g, const Tensors& in, const Tensor& /*result*/) {
  const Tensor a = adjoint(in[0]), size = largest_column(g);
  const Tensor unit = where(size == 0, 1, size);  // so that `g` adds no squarings
  const Tensor whole = linalg::matrix_exp(cat({cat({a, g / unit}, -1), cat({zeros_like(a), a}, -1)}, -2));
  return {whole[{ellipsis, Slice(0, a.size(-1)), Slice(a.size(-1))}] * unit};
}

}  // namespace

Tensor linalg::matrix_norm(const Tensor& a, double ord, const Dims& dim, const SumOptions& options) {
  BRAZE_OPERATOR(linalg::matrix_norm, a, ord, dim, options);
  const double kind = std::abs(ord);
  if (kind != 1 && kind != 2 && kind != infinity)
    reject("the order must be 1, 2, infinity or their negative, and is {}", ord);
  return reduce_matrices(a, dim, options, [&](const Tensor& m) {
    const Tensor each = kind == 2 ? svdvals(m) : sum(abs(m), kind == 1 ? -2 : -1);
    if (ord > 0 && each.size(-1) == 0) return sum(each, -1);
    return ord > 0 ? amax(each, -1) : amin(each, -1);
  });
}

Tensor linalg::matrix_norm(const Tensor& a, MatrixNorm ord, const Dims& dim, const SumOptions& options) {
  BRAZE_OPERATOR(linalg::matrix_norm, a, ord, dim, options);
  return reduce_matrices(a, dim, options, [&](const Tensor& m) {
    return ord == MatrixNorm::fro ? norm(m, 2, {-2, -1}) : sum(svdvals(m), -1);
  });
}

Tensor linalg::vector_norm(const Tensor& x, double ord, const Dims& dim, const SumOptions& options) {
  return norm(x, ord, dim, options);
}

Tensor linalg::cond(const Tensor& a, double p) {
  BRAZE_OPERATOR(linalg::cond, a, p);
  require_matrices(a);
  if (a.size(-2) == 0 || a.size(-1) == 0) return zeros(batch_of(a), {ir::real_type(a.dtype())});
  if (std::abs(p) != 2) return condition_by(a, [&](const Tensor& m) { return matrix_norm(m, p); });
  const Tensor s = svdvals(a), largest = s[{ellipsis, 0}], smallest = s[{ellipsis, -1}];
  return p > 0 ? largest / smallest : smallest / largest;
}

Tensor linalg::cond(const Tensor& a, MatrixNorm p) {
  BRAZE_OPERATOR(linalg::cond, a, p);
  return condition_by(a, [&](const Tensor& m) { return matrix_norm(m, p); });
}

Tensor linalg::matrix_power(const Tensor& a, int64_t n) {
  BRAZE_OPERATOR(linalg::matrix_power, a, n);
  require_rank(a, "matrix", 2);
  require_shape(a, "matrix", batch_and(a, {a.size(-1), a.size(-1)}));
  if (n == 0) return clone(spread_to(identity_like(a), a.shape()));
  Tensor power = n < 0 ? inv(a) : clone(a);
  Tensor result;
  for (; n != 0; n /= 2) {
    if (n % 2 != 0) result = result.defined() ? matmul(result, power) : power;
    if (n / 2 != 0) power = matmul(power, power);
  }
  return result;
}

Tensor linalg::matrix_exp(const Tensor& a) {
  BRAZE_OPERATOR(linalg::matrix_exp, a);
  require_square(to_compute_type(a));
  if (a.size(-1) == 0) return clone(a);
  // In f64, since each squaring doubles the error.
  const Tensor wide = a.to(widest_of_kind(a.dtype())), size = largest_column(wide);
  const Tensor halvings = where(isfinite(size), clamp_min(ceil(log2(size)), 0), 0);
  auto goes_on = [](const Tensor& left, const Tensor&) { return any(left > 0); };
  auto squared = [](const Tensor& left, const Tensor& x) {
    return std::pair(left - 1, where(left > 0, matmul(x, x), x));
  };
  const Tensor first = where(isfinite(size), exp_of_small(wide * exp2(-halvings)), not_a_number);
  return with_derivative(while_loop(goes_on, squared, std::pair(halvings, first)).second, {wide}, through_exp)
      .to(a.dtype());
}

Tensor linalg::cross(const Tensor& a, const Tensor& b, Dims::One dim) {
  BRAZE_OPERATOR(linalg::cross, a, b, dim);
  require_rank(b, "second operand", a.dim(), a.dim());
  require_dtype(b, "second operand", a.dtype());
  if (a.size(dim.dim) != 3 || b.size(dim.dim) != 3)
    reject("dimension {} must have the size 3 in both {} and {}", dim.dim, show(a.shape()), show(b.shape()));
  const Tensors x = unbind(to_compute_type(a), dim.dim), y = unbind(to_compute_type(b), dim.dim);
  return stack({x[1] * y[2] - x[2] * y[1], x[2] * y[0] - x[0] * y[2], x[0] * y[1] - x[1] * y[0]}, dim.dim)
      .to(a.dtype());
}

Tensor linalg::vecdot(const Tensor& a, const Tensor& b, Dims::One dim) {
  BRAZE_OPERATOR(linalg::vecdot, a, b, dim);
  require_inexact(a);
  require_dtype(b, "second operand", a.dtype());
  return sum(conj(to_compute_type(a)) * to_compute_type(b), dim.dim).to(a.dtype());
}

Tensor linalg::vander(const Tensor& x, const std::optional<Dim>& columns) {
  BRAZE_OPERATOR(linalg::vander, x, columns);
  if (ir::is_half(x.dtype())) reject("the powers would overflow or round too much in {}", to_string(x.dtype()));
  const Tensor list = with_a_dimension(x), column = unsqueeze(list, -1);
  const Dim count = columns.value_or(list.size(-1));
  if (count < 2) reject("needs at least 2 columns, and is asked for {}", show(count));
  return cumprod(where(arange(count) == 0, ones_like(column), column), -1);
}

}  // namespace braze
