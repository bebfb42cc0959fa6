#include <algorithm>
#include <cmath>

#include "braze/ops.hpp"
#include "frontend/ops/common/moments.hpp"
#include "frontend/ops/common/operands.hpp"
#include "frontend/ops/common/positions.hpp"
#include "frontend/tracing/composite.hpp"
#include "frontend/tracing/own_derivative.hpp"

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
  const DType dtype = sum_type(x, options.dtype);
  if (dtype == boolean) how = how == Combine::add ? Combine::max : Combine::min;
  const Tensor wide = cast(cast(x, dtype), combining_type(how, dtype));
  return cast(reduce(how, wide, reduced_dims(x, dims), options.keepdim), dtype);
}

Tensor extreme(Combine how, const Tensor& x, const Dims& dims, bool keepdim) {
  const std::vector<int> axes = reduced_dims(x, dims);
  for (const int dim : axes) {
    if (x.size(dim) == 0) reject("dimension {} of shape {} is empty, so it has no extreme", dim, show(x.shape()));
  }
  return cast(reduce(how, to_compute_type(x), axes, keepdim), x.dtype());
}

Tensor position_of_extreme(Combine how, const Tensor& x, const Dims& dim, bool keepdim) {
  if (!dim.is_all() && dim.listed().size() != 1)
    reject("takes one dimension or all_dims, and got [{}]", support::join(dim.listed()));
  const std::vector<int> axes = reduced_dims(x, dim);
  const Tensor wide = to_compute_type(x);
  const Tensor places = place_of_first(extreme(how, wide, dim, true), wide, axes);
  return cast(keepdim ? places : drop(places, axes), i64);
}

Tensor test(Combine how, const Tensor& x, const Dims& dims, bool keepdim) {
  std::vector<int> axes = wrap_dims(dims, x.dim());
  std::ranges::sort(axes);
  return cast(reduce(how, cast(x, boolean), axes, keepdim), x.dtype() == u8 ? u8 : boolean);
}

ValuesAndIndices extreme_along(Combine how, const Tensor& x, int64_t dim, bool keepdim) {
  const Tensor positions = position_of_extreme(how, x, dim, keepdim);
  const std::vector<int> axes = reduced_dims(x, dim);
  const Tensor values = first_extreme(how, to_compute_type(x), axes);
  return {cast(keepdim ? values : drop(values, axes), x.dtype()), positions};
}

/// In `f64`, where the squares of narrower numbers neither overflow nor underflow. For those there are digits to spare,
/// so one pass serves: measured from an element, the sum of squares is at most the count times what it must become.
Tensor squared_deviations(const Tensor& x, const std::vector<int>& axes) {
  if (x.dtype() == f64) return moments(x, axes).squares;
  Tensor first = x;
  for (const int dim : axes) first = run_of(first, dim, 0, to_dim(ir::min(to_expr(x.size(dim)), 1)));
  const Tensor distances = cast(x, f64) - reduce(Combine::add, cast(first, f64), axes, true);
  const Tensor excess = reduce(Combine::add, distances, axes, true);
  return clamp_min(reduce(Combine::add, square(distances), axes, true) - square(excess) / count_of(x, axes), 0);
}

Tensor variance(const Tensor& x, const Dims& dims, const VarOptions& options) {
  if (is_complex(x.dtype())) return variance(real(x), dims, options) + variance(imag(x), dims, options);
  require_floating_point(x);
  const std::vector<int> axes = reduced_dims(x, dims);
  const Tensor freedom = clamp_min(Tensor(count_of(x, axes)) - options.correction, 0);
  const Tensor squares = with_derivative(squared_deviations(x, axes), {to_compute_type(x)},
                                         [axes](const Tensor& g, const Tensors& in, const Tensor&) {
                                           return Tensors{cast(2 * g, in[0].dtype()) * moments(in[0], axes).centered};
                                         });
  return options.keepdim ? squares / freedom : drop(squares / freedom, axes);
}

/// As in PyTorch, a norm or a spread of 0 has the gradient 0.
Tensor power_of_size(const Tensor& x, double p) {
  if (p >= 1 || !is_differentiating()) return pow(x, p);
  return with_slope(pow(x, p), x, [p](const Tensor& v, const Tensor&) {
    return where(v == 0, 0, p * pow(where(v == 0, 1, v), p - 1));
  });
}

Tensor without_nans(const Tensor& x) { return ir::is_inexact(x.dtype()) ? where(isnan(x), 0, x) : x; }

}  // namespace

Tensor sum(const Tensor& x, const Dims& dims, const SumOptions& options) {
  BRAZE_OPERATOR(sum, x, dims, options);
  return accumulate(Combine::add, x, dims, options);
}

Tensor prod(const Tensor& x, const Dims& dims, const SumOptions& options) {
  BRAZE_OPERATOR(prod, x, dims, options);
  return accumulate(Combine::mul, x, dims, options);
}

Tensor mean(const Tensor& x, const Dims& dims, const SumOptions& options) {
  BRAZE_OPERATOR(mean, x, dims, options);
  const Tensor typed = cast(x, options.dtype.value_or(x.dtype()));
  require_inexact(typed);
  const std::vector<int> axes = reduced_dims(x, dims);
  const Tensor total = reduce(Combine::add, to_compute_type(typed), axes, options.keepdim);
  return composite("mean", cast(total / count_of(x, axes), typed.dtype()), {typed}, axes);
}

Moments frontend::moments(const Tensor& x, const Dims& dims) {
  const std::vector<int> axes = reduced_dims(x, dims);
  const Tensor deviations = x - mean(x, dims, {.keepdim = true});
  const Tensor excess = reduce(Combine::add, deviations, axes, true);
  const Tensor squares = reduce(Combine::add, square(deviations), axes, true);
  const Tensor drift = excess / count_of(x, axes);
  // Where the squares have overflowed, the correction could too, and would turn infinity into NaN.
  const Tensor corrected = where(squares == std::numeric_limits<double>::infinity(), squares, squares - excess * drift);
  return {deviations - drift, clamp_min(corrected, 0)};
}

Tensor var(const Tensor& x, const Dims& dims, const VarOptions& options) {
  BRAZE_OPERATOR(var, x, dims, options);
  return cast(variance(x, dims, options), ir::real_type(x.dtype()));
}

Tensor std(const Tensor& x, const Dims& dims, const VarOptions& options) {
  BRAZE_OPERATOR(std, x, dims, options);
  return cast(power_of_size(variance(x, dims, options), 0.5), ir::real_type(x.dtype()));
}

std::pair<Tensor, Tensor> var_mean(const Tensor& x, const Dims& dims, const VarOptions& options) {
  BRAZE_OPERATOR(var_mean, x, dims, options);
  return {var(x, dims, options), mean(x, dims, {options.keepdim})};
}

std::pair<Tensor, Tensor> std_mean(const Tensor& x, const Dims& dims, const VarOptions& options) {
  BRAZE_OPERATOR(std_mean, x, dims, options);
  return {std(x, dims, options), mean(x, dims, {options.keepdim})};
}

Tensor nansum(const Tensor& x, const Dims& dims, const SumOptions& options) {
  BRAZE_OPERATOR(nansum, x, dims, options);
  return sum(without_nans(x), dims, options);
}

Tensor nanmean(const Tensor& x, const Dims& dims, const SumOptions& options) {
  BRAZE_OPERATOR(nanmean, x, dims, options);
  const Tensor typed = cast(x, options.dtype.value_or(x.dtype()));
  require_inexact(x);
  require_inexact(typed);
  return cast(nansum(to_compute_type(typed), dims, {options.keepdim}) / sum(~isnan(x), dims, {options.keepdim}),
              typed.dtype());
}

Tensor count_nonzero(const Tensor& x, const Dims& dims) {
  BRAZE_OPERATOR(count_nonzero, x, dims);
  return sum(cast(x, boolean), dims);
}

Tensor logsumexp(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  BRAZE_OPERATOR(logsumexp, x, dims, options);
  const std::vector<int> axes = reduced_dims(x, dims);
  const DType dtype = inexact_result_type({x});
  const Tensor wide = cast(x, compute_type(dtype));
  const Tensor largest = detach(reduce(Combine::max, real(wide), axes, true));
  const Tensor shift = where(isinf(largest), 0, largest);
  const Tensor kept = cast(log(reduce(Combine::add, exp(wide - shift), axes, true)) + shift, dtype);
  return options.keepdim ? kept : drop(kept, axes);
}

Tensor norm(const Tensor& x, double p, const Dims& dims, const SumOptions& options) {
  BRAZE_OPERATOR(norm, x, p, dims, options);
  const Tensor typed = cast(x, options.dtype.value_or(x.dtype()));
  require_inexact(x);
  require_inexact(typed);
  if (!is_complex(typed.dtype())) reject_complex(x.dtype());
  const DType dtype = ir::real_type(typed.dtype());
  const Tensor magnitude = abs(to_compute_type(typed));
  if (std::isinf(p)) return cast(extreme(p > 0 ? Combine::max : Combine::min, magnitude, dims, options.keepdim), dtype);
  if (p == 0) return cast(sum(magnitude != 0, dims, {options.keepdim}), dtype);
  // Of one element, the two powers would only round or overflow.
  const bool is_alone = std::ranges::all_of(reduced_dims(x, dims), [&](int d) { return known_equal(x.size(d), 1); });
  if (is_alone) return cast(sum(magnitude, dims, {options.keepdim}), dtype);
  return cast(power_of_size(sum(power_of_size(magnitude, p), dims, {options.keepdim}), 1 / p), dtype);
}

Tensor max(const Tensor& x) {
  BRAZE_OPERATOR(max, x);
  return extreme(Combine::max, x, all_dims, false);
}

ValuesAndIndices max(const Tensor& x, Dims::One dim, const ReduceOptions& options) {
  BRAZE_OPERATOR(max, x, dim, options);
  return extreme_along(Combine::max, x, dim.dim, options.keepdim);
}

Tensor min(const Tensor& x) {
  BRAZE_OPERATOR(min, x);
  return extreme(Combine::min, x, all_dims, false);
}

ValuesAndIndices min(const Tensor& x, Dims::One dim, const ReduceOptions& options) {
  BRAZE_OPERATOR(min, x, dim, options);
  return extreme_along(Combine::min, x, dim.dim, options.keepdim);
}

Tensor amax(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  BRAZE_OPERATOR(amax, x, dims, options);
  return extreme(Combine::max, x, dims, options.keepdim);
}

Tensor amin(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  BRAZE_OPERATOR(amin, x, dims, options);
  return extreme(Combine::min, x, dims, options.keepdim);
}

Tensor argmax(const Tensor& x, const Dims& dim, const ReduceOptions& options) {
  BRAZE_OPERATOR(argmax, x, dim, options);
  reject_boolean(x.dtype());
  return position_of_extreme(Combine::max, x, dim, options.keepdim);
}

Tensor argmin(const Tensor& x, const Dims& dim, const ReduceOptions& options) {
  BRAZE_OPERATOR(argmin, x, dim, options);
  reject_boolean(x.dtype());
  return position_of_extreme(Combine::min, x, dim, options.keepdim);
}

Tensor any(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  BRAZE_OPERATOR(any, x, dims, options);
  return test(Combine::max, x, dims, options.keepdim);
}

Tensor all(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  BRAZE_OPERATOR(all, x, dims, options);
  return test(Combine::min, x, dims, options.keepdim);
}

}  // namespace braze
