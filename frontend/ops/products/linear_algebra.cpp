#include <algorithm>

#include "braze/ops.hpp"
#include "frontend/ops/common/positions.hpp"
#include "frontend/ops/products/products.hpp"
#include "frontend/tracing/composite.hpp"

namespace braze {

using namespace frontend;

namespace {

/// Both in their compute type, which the product has too.
std::array<Tensor, 2> factors(const Tensor& a, const Tensor& b) {
  require_dtype(b, "second operand", a.dtype());
  reject_boolean(a.dtype());
  return {to_compute_type(a), to_compute_type(b)};
}

Tensor wide_matmul(const Tensor& a, const Tensor& b) {
  require_rank(a, "first operand", 1);
  require_rank(b, "second operand", 1);
  if (a.size(-1) != b.size(b.dim() == 1 ? 0 : -2))
    reject("the shapes {} and {} cannot be multiplied", show(a.shape()), show(b.shape()));
  const auto [left, right] = factors(a, b);
  if (b.dim() <= 2) return contract(left, right, 0, 1);
  auto batch_rank = [](const Tensor& x) { return std::max<int64_t>(x.dim() - 2, 0); };
  const Shape batch = broadcast_shapes(part_of(a.shape(), 0, batch_rank(a)), part_of(b.shape(), 0, batch_rank(b)));
  auto batched = [&](const Tensor& x) { return spread_to(x, spliced(x.shape(), 0, batch_rank(x), batch)); };
  return contract(batched(left), batched(right), static_cast<int>(batch.size()), 1);
}

/// For the operators that fix the ranks, and do not broadcast.
Tensor wide_product(const Tensor& a, int rank_a, const Tensor& b, int rank_b) {
  require_rank(a, "first operand", rank_a, rank_a);
  require_rank(b, "second operand", rank_b, rank_b);
  if (rank_a == 3 && a.size(0) != b.size(0))
    reject("the shapes {} and {} must have one batch size", show(a.shape()), show(b.shape()));
  return wide_matmul(a, b);
}

Tensor add_product(const Tensor& x, const Tensor& a, const Tensor& b, int rank, const AddmmOptions& options) {
  require_dtype(x, "tensor to add", a.dtype());
  const Tensor result = scaled(wide_product(a, rank, b, rank), options.alpha);
  const Tensor wide = spread_to(to_compute_type(x), result.shape());
  if (!options.beta || !ir::is_inexact(x.dtype())) return cast(result + scaled(wide, options.beta), x.dtype());
  if (const std::optional<ir::Scalar> beta = known_number(*options.beta))
    return cast(beta->real() == 0 ? result : result + scaled(wide, options.beta), x.dtype());
  // The finite elements stay, for the gradient of beta. Subtracting +0 changes no number, not even -0.
  const Tensor is_ignored = *options.beta == 0;
  const Tensor addend = scaled(where(is_ignored & ~isfinite(wide), 0, wide), options.beta);
  return cast(result - where(is_ignored, 0 - addend, -addend), x.dtype());
}

/// The norm of differences, along their last dimension.
Tensor distance(const Tensor& a, const Tensor& b, double p) {
  require_floating_point(a);
  if (!(p >= 0)) reject("p must not be negative, and is {}", p);
  const auto [left, right] = factors(a, b);
  const Tensor differences = left - right;
  return cast(a.size(-1) == 0 ? sum(differences, -1) : norm(differences, p, -1), a.dtype());
}

}  // namespace

Tensor frontend::sum_of_products(const Tensor& left, const Tensor& right, int batch, int summed) {
  if (summed > 0) return contract(left, right, batch, summed);
  Tensor rows = left;
  Tensor columns = right;
  for (int64_t d = batch; d < right.dim(); ++d) rows = unsqueeze(rows, -1);
  for (int64_t d = batch; d < left.dim(); ++d) columns = unsqueeze(columns, batch);
  return rows * columns;
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(matmul, a, b);
  return composite("matmul", cast(wide_matmul(a, b), a.dtype()), {a, b});
}

Tensor mm(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(mm, a, b);
  return cast(wide_product(a, 2, b, 2), a.dtype());
}

Tensor bmm(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(bmm, a, b);
  return cast(wide_product(a, 3, b, 3), a.dtype());
}

Tensor mv(const Tensor& matrix, const Tensor& vector) {
  BRAZE_OPERATOR(mv, matrix, vector);
  return cast(wide_product(matrix, 2, vector, 1), matrix.dtype());
}

Tensor dot(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(dot, a, b);
  return cast(wide_product(a, 1, b, 1), a.dtype());
}

Tensor addmm(const Tensor& x, const Tensor& a, const Tensor& b, const AddmmOptions& options) {
  BRAZE_OPERATOR(addmm, x, a, b, options);
  return add_product(x, a, b, 2, options);
}

Tensor baddbmm(const Tensor& x, const Tensor& a, const Tensor& b, const AddmmOptions& options) {
  BRAZE_OPERATOR(baddbmm, x, a, b, options);
  return add_product(x, a, b, 3, options);
}

Tensor outer(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(outer, a, b);
  require_rank(a, "first operand", 1, 1);
  require_rank(b, "second operand", 1, 1);
  return unsqueeze(a, 1) * b;
}

Tensor linear(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias) {
  BRAZE_OPERATOR(linear, x, weight, bias);
  require_rank(x, "input", 1);
  require_rank(weight, "weight", 1, 2);
  require_dtype(weight, "weight", x.dtype());
  if (x.size(-1) != weight.size(-1))
    reject("the input of shape {} and the weight of shape {} must have one last size", show(x.shape()),
           show(weight.shape()));
  Tensor result = wide_matmul(x, transpose(weight, 0, -1));
  if (bias) {
    require_dtype(*bias, "bias", x.dtype());
    result = result + spread_to(*bias, result.shape());
  }
  return composite("linear", cast(result, x.dtype()), {x, weight, bias});
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Dims& dims_a, const Dims& dims_b) {
  BRAZE_OPERATOR(tensordot, a, b, dims_a, dims_b);
  const std::vector<int> from_a = wrap_dims(dims_a, a.dim());
  const std::vector<int> from_b = wrap_dims(dims_b, b.dim());
  const auto count = static_cast<int>(from_a.size());
  Shape shape_a = a.shape();
  Shape shape_b = b.shape();
  auto broadcast = [&](int i, int j) {
    if (show(shape_a[i]) != show(shape_b[j]) && show(shape_a[i]) != 1 && show(shape_b[j]) != 1) return false;
    shape_a[i] = shape_b[j] = broadcast_shapes({shape_a[i]}, {shape_b[j]}).front();
    return true;
  };
  if (!std::ranges::equal(from_a, from_b, broadcast)) {
    reject("dimensions [{}] of shape {} do not match dimensions [{}] of shape {}", support::join(from_a),
           show(a.shape()), support::join(from_b), show(b.shape()));
  }
  const auto [left, right] = factors(spread_to(a, shape_a), spread_to(b, shape_b));
  return cast(sum_of_products(movedim(left, from_a, dims_between(a.dim() - count, a.dim())),
                              movedim(right, from_b, dims_between(0, count)), 0, count),
              a.dtype());
}

Tensor tensordot(const Tensor& a, const Tensor& b, int64_t dims) {
  BRAZE_OPERATOR(tensordot, a, b, dims);
  if (dims < 0 || dims > std::min(a.dim(), b.dim()))
    reject("shapes {} and {} have no {} dimensions to sum over", show(a.shape()), show(b.shape()), dims);
  return tensordot(a, b, dims_between(a.dim() - dims, a.dim()), dims_between(0, dims));
}

Tensor trace(const Tensor& matrix) {
  BRAZE_OPERATOR(trace, matrix);
  require_rank(matrix, "matrix", 2, 2);
  return sum(diagonal(matrix));
}

Tensor cdist(const Tensor& a, const Tensor& b, double p) {
  BRAZE_OPERATOR(cdist, a, b, p);
  require_rank(a, "first operand", 2);
  require_rank(b, "second operand", 2);
  if (a.size(-1) != b.size(-1))
    reject("the shapes {} and {} must have one last size", show(a.shape()), show(b.shape()));
  return distance(unsqueeze(a, -2), unsqueeze(b, -3), p);
}

Tensor pdist(const Tensor& x, double p) {
  BRAZE_OPERATOR(pdist, x, p);
  require_rank(x, "tensor", 2, 2);
  // Counted from the last pair, the first rows of the pairs follow the triangular numbers.
  const Dim rows = x.size(0);
  const Dim pairs = to_dim(ir::max(ir::floordiv(to_expr(rows * (rows - 1)), 2), 0));
  const Tensor from_end = (pairs - 1) - iota(pairs);
  const Tensor run = ((sqrt((from_end * 8 + 1).to(f64)) - 1) / 2).to(i64);
  const Tensor first = (rows - 2) - run;
  const Tensor second = (rows - 1) - (from_end - ((run * (run + 1)) >> 1));
  return distance(take_slices(x, 0, first), take_slices(x, 0, second), p);
}

}  // namespace braze
