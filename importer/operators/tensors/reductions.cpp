#include "importer/operators/operators.hpp"
#include "importer/operators/shared.hpp"
#include "ir/graph/scalar.hpp"

namespace braze::importer {
namespace {

/// It keeps the dimensions.
using Reducer = Tensor (*)(const Tensor&, const Ints&);

template <Reducer reducer>
Results reduced(const Call& c) {
  const Tensor x = c[0];
  Ints axes = c.integers(1, "axes").value_or(Ints());
  if (axes.empty() && !c.flag("noop_with_empty_axes")) axes = axes_between(0, x.dim());
  if (axes.empty()) return squeeze(reducer(unsqueeze(widened(x), 0), {0}), 0).to(x.dtype());
  const Tensor result = reducer(widened(x), axes).to(x.dtype());
  return c.flag("keepdims", true) ? result : squeeze(result, axes);
}

Dim count_along(const Tensor& x, const Ints& axes) {
  Dim count = 1;
  for (const int64_t axis : axes) count *= x.size(axis);
  return count;
}

Tensor total(const Tensor& x, const Ints& axes) { return sum(x, axes, {.keepdim = true}); }
Tensor total_product(const Tensor& x, const Ints& axes) { return prod(x, axes, {.keepdim = true}); }
Tensor l1(const Tensor& x, const Ints& axes) { return total(abs(x), axes); }
Tensor sum_of_squares(const Tensor& x, const Ints& axes) { return total(square(x), axes); }
Tensor l2(const Tensor& x, const Ints& axes) { return sqrt(sum_of_squares(x, axes)); }
Tensor log_sum(const Tensor& x, const Ints& axes) { return log(total(x, axes)); }
Tensor log_sum_exp(const Tensor& x, const Ints& axes) { return logsumexp(x, axes, {true}); }

Tensor average(const Tensor& x, const Ints& axes) {
  if (is_floating_point(x.dtype())) return mean(x, axes, {.keepdim = true});
  return div(total(x, axes), count_along(x, axes), {RoundingMode::trunc});
}

/// That of no elements is the other end of the dtype.
template <bool is_largest>
Tensor extreme(const Tensor& x, const Ints& axes) {
  if (x.dtype() == boolean) return is_largest ? any(x, axes, {true}) : all(x, axes, {true});
  if (count_along(x, axes) > 0) return is_largest ? amax(x, axes, {true}) : amin(x, axes, {true});
  const ir::Scalar end = identity(is_largest ? ir::Combine::max : ir::Combine::min, x.dtype());
  return full_like(total(x, axes), is_floating_point(x.dtype()) ? Tensor(end.real()) : Tensor(end.integer()));
}

template <Tensor (*find)(const Tensor&, const Dims&, const ReduceOptions&)>
Results place_of_extreme(const Call& c) {
  const Tensor x = c[0];
  const int64_t axis = c.axis(0, x);
  const ReduceOptions options{c.flag("keepdims", true)};
  return c.flag("select_last_index") ? x.size(axis) - 1 - find(flip(x, axis), axis, options) : find(x, axis, options);
}

template <Tensor (*accumulate)(const Tensor&, int64_t, const DTypeOptions&), int neutral>
Results running(const Call& c) {
  Tensor x = c[0];
  const int64_t axis = Call::wrap_axis(Call::only(c.integers(1)), x.dim());
  if (c.flag("reverse")) x = flip(x, axis);
  if (c.flag("exclusive")) x = where(along(c.range(x.size(axis)) == 0, axis, x.dim()), neutral, roll(x, 1, axis));
  x = accumulate(x, axis, {}).to(x.dtype());
  return c.flag("reverse") ? flip(x, axis) : x;
}

/// Before opset 13, these work on all dimensions from the axis on.
template <Tensor (*function)(const Tensor&, int64_t)>
Results along_axis(const Call& c) {
  const Tensor x = c[0];
  const int64_t axis = c.axis(c.opset() < 13 ? 1 : -1, x);
  if (c.opset() >= 13 || axis == x.dim() - 1) return function(x, axis);
  return reshape(function(flatten(x, axis), axis), x.shape());
}

Tensor soft_max(const Tensor& x, int64_t axis) { return softmax(x, axis); }
Tensor hard_max(const Tensor& x, int64_t axis) { return scatter(zeros_like(x), axis, argmax(x, axis, {true}), 1); }

Tensor likelihood_loss(const Call& c, const Tensor& log_probabilities) {
  const std::string_view how = c.choice("reduction", {"mean", "sum", "none"});
  NllOptions options{c.optional(2), c.integer("ignore_index", std::numeric_limits<int64_t>::min())};
  if (how != "mean") options.reduction = how == "sum" ? Reduction::sum : Reduction::none;
  if (options.weight) options.weight = widened(*options.weight);
  return nll_loss(log_probabilities, c[1].to(i64), options).to(c[0].dtype());
}

Results softmax_cross_entropy(const Call& c) {
  const Tensor log_probabilities = precise_log_softmax(widened(c[0]), 1);
  return {likelihood_loss(c, log_probabilities), log_probabilities.to(c[0].dtype())};
}

}  // namespace

// The largest term of the sum is 1. Left out, it does not round the others away.
Tensor precise_log_softmax(const Tensor& x, int64_t axis) {
  if (x.numel() == 0) return x;
  const Tensor shifted = widened(x) - detach(amax(widened(x), axis, {true}));
  const Tensor is_largest = (shifted == 0).to(shifted.dtype());
  const Tensor others = total(exp(shifted) - is_largest, {axis}) + (total(is_largest, {axis}) - 1);
  return (shifted - log1p(others)).to(x.dtype());
}

Operators reductions_operators() {
  return {
      {"ArgMax", place_of_extreme<argmax>},
      {"ArgMin", place_of_extreme<argmin>},
      {"CumProd", running<cumprod, 1>},
      {"CumSum", running<cumsum, 0>},
      {"Hardmax", along_axis<hard_max>},
      {"LogCumSumExp", [](const Call& c) { return logcumsumexp(c[0], c.integer("axis", 0)); }},
      {"LogSoftmax", along_axis<precise_log_softmax>},
      {"NegativeLogLikelihoodLoss", [](const Call& c) { return likelihood_loss(c, widened(c[0])); }},
      {"ReduceL1", reduced<l1>},
      {"ReduceL2", reduced<l2>},
      {"ReduceLogSum", reduced<log_sum>},
      {"ReduceLogSumExp", reduced<log_sum_exp>},
      {"ReduceMax", reduced<extreme<true>>},
      {"ReduceMean", reduced<average>},
      {"ReduceMin", reduced<extreme<false>>},
      {"ReduceProd", reduced<total_product>},
      {"ReduceSum", reduced<total>},
      {"ReduceSumSquare", reduced<sum_of_squares>},
      {"Softmax", along_axis<soft_max>},
      {"SoftmaxCrossEntropyLoss", softmax_cross_entropy},
  };
}

}  // namespace braze::importer
