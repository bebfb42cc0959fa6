#include "braze/ops/reduction.hpp"

#include <algorithm>

#include "braze/ops/comparison.hpp"
#include "braze/ops/elementwise.hpp"
#include "braze/ops/view.hpp"
#include "frontend/operands.hpp"
#include "frontend/ops/moments.hpp"

namespace braze {

using namespace frontend;
using ir::Combine;

namespace {

/// In rising order. An empty list means all of them.
std::vector<int> reduced_dims(const Tensor& x, const Dims& dims) {
  std::vector<int> wrapped = wrap_dims(dims.listed().empty() ? Dims(all_dims) : dims, x.dim());
  std::ranges::sort(wrapped);
  return wrapped;
}

Dim count_of(const Tensor& x, const std::vector<int>& dims) {
  Dim count = 1;
  for (const int dim : dims) count *= x.size(dim);
  return count;
}

Tensor accumulate(Combine how, const Tensor& x, const Dims& dims, const SumOptions& options) {
  const DType dtype = options.dtype.value_or(is_floating_point(x.dtype()) ? x.dtype() : i64);
  if (dtype == boolean) how = how == Combine::add ? Combine::max : Combine::min;
  return cast(reduce(how, to_compute_type(cast(x, dtype)), reduced_dims(x, dims), options.keepdim), dtype);
}

Tensor extreme(Combine how, const Tensor& x, const Dims& dims, bool keepdim) {
  const std::vector<int> along = reduced_dims(x, dims);
  for (const int dim : along) {
    if (x.size(dim) == 0) reject("dimension {} of shape {} is empty, so it has no extreme", dim, show(x.shape()));
  }
  return cast(reduce(how, to_compute_type(x), along, keepdim), x.dtype());
}

/// The extreme, then the least position that holds it. Both are loops of one kernel.
Tensor position_of_extreme(Combine how, const Tensor& x, const Dims& dim, bool keepdim) {
  reject_boolean(x.dtype());
  if (!dim.is_all() && dim.listed().size() != 1)
    reject("takes one dimension or all_dims, and got [{}]", ir::join(dim.listed()));
  const std::vector<int> along = reduced_dims(x, dim);
  const Tensor wide = to_compute_type(x);
  Tensor is_extreme = wide == extreme(how, wide, dim, true);
  if (is_floating_point(x.dtype())) is_extreme = is_extreme | isnan(wide);

  Shape shape(std::vector<int64_t>(x.dim(), 1));
  for (const int d : along) shape[d] = x.size(d);
  const Dim count = product(shape);
  // Twice as many 32-bit positions fit in a vector.
  const ir::Expr most = to_expr(count);
  const DType dtype = most.is_constant() && most.constant() <= std::numeric_limits<int32_t>::max() ? i32 : i64;
  const Tensor positions = reshape(iota(count, dtype), shape);
  return cast(reduce(Combine::min, where(is_extreme, positions, count - 1), along, keepdim), i64);
}

Tensor test(Combine how, const Tensor& x, const Dims& dims, bool keepdim) {
  std::vector<int> along = wrap_dims(dims, x.dim());
  std::ranges::sort(along);
  return cast(reduce(how, cast(x, boolean), along, keepdim), x.dtype() == u8 ? u8 : boolean);
}

}  // namespace

Tensor sum(const Tensor& x, const Dims& dims, const SumOptions& options) {
  const OperatorScope scope("sum");
  return accumulate(Combine::add, x, dims, options);
}

Tensor prod(const Tensor& x, const Dims& dims, const SumOptions& options) {
  const OperatorScope scope("prod");
  return accumulate(Combine::mul, x, dims, options);
}

Tensor mean(const Tensor& x, const Dims& dims, const SumOptions& options) {
  const OperatorScope scope("mean");
  const Tensor typed = cast(x, options.dtype.value_or(x.dtype()));
  require_floating_point(typed);
  const std::vector<int> along = reduced_dims(x, dims);
  return cast(reduce(Combine::add, to_compute_type(typed), along, options.keepdim) / count_of(x, along), typed.dtype());
}

Moments frontend::moments(const Tensor& x, const Dims& dims) {
  const std::vector<int> along = reduced_dims(x, dims);
  const Tensor deviations = x - mean(x, dims, {.keepdim = true});
  const Tensor excess = reduce(Combine::add, deviations, along, true);
  const Tensor squares = reduce(Combine::add, square(deviations), along, true);
  const Tensor drift = excess / count_of(x, along);
  // Where the squares have overflowed, the correction could too, and would turn infinity into NaN.
  const Tensor corrected = where(squares == std::numeric_limits<double>::infinity(), squares, squares - excess * drift);
  return {deviations - drift, clamp_min(corrected, 0)};
}

Tensor var(const Tensor& x, const Dims& dims, const VarOptions& options) {
  const OperatorScope scope("var");
  require_floating_point(x);
  const std::vector<int> along = reduced_dims(x, dims);
  const Tensor freedom = clamp_min(Tensor(count_of(x, along)) - options.correction, 0);
  const Tensor kept = cast(moments(to_compute_type(x), dims).squares / freedom, x.dtype());
  return options.keepdim ? kept : squeeze(kept, along);
}

Tensor amax(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  const OperatorScope scope("amax");
  return extreme(Combine::max, x, dims, options.keepdim);
}

Tensor amin(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  const OperatorScope scope("amin");
  return extreme(Combine::min, x, dims, options.keepdim);
}

Tensor argmax(const Tensor& x, const Dims& dim, const ReduceOptions& options) {
  const OperatorScope scope("argmax");
  return position_of_extreme(Combine::max, x, dim, options.keepdim);
}

Tensor argmin(const Tensor& x, const Dims& dim, const ReduceOptions& options) {
  const OperatorScope scope("argmin");
  return position_of_extreme(Combine::min, x, dim, options.keepdim);
}

Tensor any(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  const OperatorScope scope("any");
  return test(Combine::max, x, dims, options.keepdim);
}

Tensor all(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  const OperatorScope scope("all");
  return test(Combine::min, x, dims, options.keepdim);
}

}  // namespace braze
