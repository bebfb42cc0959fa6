#include <numbers>

#include "braze/ops.hpp"
#include "frontend/ops/common/views.hpp"
#include "frontend/tracing/composite.hpp"
#include "frontend/tracing/own_derivative.hpp"

namespace braze {

using namespace frontend;

namespace {

/// As `real_formula`, but it rejects integers.
template <class Formula>
Tensor activation(const Tensor& x, const Formula& formula) {
  require_floating_point(x);
  return real_formula(formula, x);
}

/// `x`, or 0 where `is_unused`. An overflow in the branch that is not taken would make the gradient NaN.
Tensor unless(const Tensor& is_unused, const Tensor& x) { return is_differentiating() ? where(is_unused, 0, x) : x; }

/// For the bounds that PyTorch holds in the dtype of the tensor.
double rounded(double bound, DType dtype) {
  require_fits(bound, dtype);
  return ir::Scalar::from_real(bound, dtype).real();
}

/// In the compute type, less its largest value along `dim`, which keeps `exp` from overflowing.
Tensor shift_to_zero(const Tensor& x, int64_t dim) {
  require_floating_point(x);
  const Tensor wide = to_compute_type(x);
  return wide - detach(reduce(ir::Combine::max, wide, wrap_dims(dim, x.dim()), true));
}

}  // namespace

Tensor relu(const Tensor& x) {
  BRAZE_OPERATOR(relu, x);
  reject_boolean(x.dtype());
  // By the result, which the next layer keeps anyway.
  return with_derivative(composite("relu", clamp_min(x, 0), {x}), {x},
                         [](const Tensor& g, const Tensors&, const Tensor& y) { return Tensors{where(y <= 0, 0, g)}; });
}

Tensor relu6(const Tensor& x) {
  BRAZE_OPERATOR(relu6, x);
  return hardtanh(x, 0, 6);
}

Tensor hardtanh(const Tensor& x, double min_val, double max_val) {
  BRAZE_OPERATOR(hardtanh, x, min_val, max_val);
  reject_boolean(x.dtype());
  if (min_val > max_val) reject("min_val {} is greater than max_val {}", min_val, max_val);
  if (x.dtype() == u8 && min_val < 0) reject("min_val {} does not fit in u8", min_val);
  if (!is_floating_point(x.dtype())) return clamp(x, full({}, min_val, {x.dtype()}), full({}, max_val, {x.dtype()}));
  require_numbers_fit({min_val, max_val}, x.dtype());
  // Unlike `clamp`'s, its gradient in PyTorch goes by the bounds as they are given.
  const Tensor result = activation(x, [&](const Tensor& v) { return clamp(v, min_val, max_val); });
  return composite("hardtanh", result, {x, min_val, max_val});
}

Tensor threshold(const Tensor& x, const Tensor& limit, const Tensor& value) {
  BRAZE_OPERATOR(threshold, x, limit, value);
  reject_boolean(x.dtype());
  return masked_fill(x, to_compute_type(x) <= full({}, limit, {compute_type(x.dtype())}), value);
}

Tensor prelu(const Tensor& x, const Tensor& weight) {
  BRAZE_OPERATOR(prelu, x, weight);
  require_floating_point(x);
  require_dtype(weight, "weight", x.dtype());
  require_rank(weight, "weight", 0, 1);
  if (weight.numel() != 1) require_shape(weight, "weight", {x.dim() > 1 ? x.size(1) : 1});
  return where(x > 0, x, x * along(weight, x.dim() > 1 ? 1 : 0, x.dim()));
}

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  auto define = [](const Tensor& input, const Tensor& slope) {
    return activation(input, [&](const Tensor& v) { return where(v > 0, v, v * slope); });
  };
  return enter<Eagerly::fused>("leaky_relu", define, x, Tensor(negative_slope));
}

Tensor elu(const Tensor& x, double alpha) {
  auto define = [](const Tensor& input, const Tensor& depth) {
    return activation(input, [&](const Tensor& v) { return where(v > 0, v, expm1(unless(v > 0, v)) * depth); });
  };
  return enter<Eagerly::fused>("elu", define, x, Tensor(alpha));
}

Tensor celu(const Tensor& x, double alpha) {
  BRAZE_OPERATOR(celu, x, alpha);
  return activation(x, [&](const Tensor& v) {
    if (alpha == 0) reject("alpha must not be zero");
    return where(v > 0, v, expm1(unless(v > 0, v) / alpha) * alpha);
  });
}

Tensor selu(const Tensor& x) {
  BRAZE_OPERATOR(selu, x);
  return activation(x, [](const Tensor& v) { return elu(v, 1.6732632423543772848) * 1.0507009873554804934; });
}

Tensor silu(const Tensor& x) {
  BRAZE_OPERATOR(silu, x);
  return activation(x, [](const Tensor& v) { return v * sigmoid(v); });
}

Tensor mish(const Tensor& x) {
  BRAZE_OPERATOR(mish, x);
  return activation(x, [](const Tensor& v) {
    return v * tanh(with_slope(log1p(exp(v)), v, [](const Tensor& u, const Tensor&) { return sigmoid(u); }));
  });
}

Tensor logsigmoid(const Tensor& x) {
  BRAZE_OPERATOR(logsigmoid, x);
  return activation(x, [](const Tensor& v) {
    return with_slope(clamp_max(v, 0) - log1p(exp(-abs(v))), v,
                      [](const Tensor& u, const Tensor&) { return sigmoid(-u); });
  });
}

Tensor hardsigmoid(const Tensor& x) {
  BRAZE_OPERATOR(hardsigmoid, x);
  return activation(x, [](const Tensor& v) { return clamp(v + 3, 0, 6) / 6; });
}

Tensor hardswish(const Tensor& x) {
  BRAZE_OPERATOR(hardswish, x);
  return activation(x, [](const Tensor& v) { return v * clamp(v + 3, 0, 6) / 6; });
}

Tensor hardshrink(const Tensor& x, double lambd) {
  BRAZE_OPERATOR(hardshrink, x, lambd);
  return activation(x, [&](const Tensor& v) { return where(abs(v) <= rounded(lambd, x.dtype()), 0, v); });
}

Tensor softshrink(const Tensor& x, double lambd) {
  BRAZE_OPERATOR(softshrink, x, lambd);
  return activation(x, [&](const Tensor& v) {
    if (!(lambd >= 0 && lambd < infinity)) reject("lambd must be finite and not negative, and is {}", lambd);
    const double limit = rounded(lambd, x.dtype());
    return where(abs(v) <= limit, 0, v - clamp(v, -limit, limit));
  });
}

Tensor softplus(const Tensor& x, const SoftplusOptions& options) {
  BRAZE_OPERATOR(softplus, x, options);
  return activation(x, [&](const Tensor& v) {
    const Tensor scaled = v * options.beta;
    const Tensor is_linear = scaled > options.threshold;
    return where(is_linear, v, log1p(exp(unless(is_linear, scaled))) / options.beta);
  });
}

Tensor gelu(const Tensor& x, const GeluOptions& options) {
  BRAZE_OPERATOR(gelu, x, options);
  const Tensor result = activation(x, [&](const Tensor& v) {
    if (options.approximate == Approximate::none) return v * (erf(v * (1 / std::numbers::sqrt2)) * 0.5 + 0.5);
    // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
    constexpr double slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    constexpr double cubic = slope * 0.044715;
    return v * sigmoid(v * (square(v) * cubic + slope));
  });
  return options.approximate == Approximate::none ? composite("gelu", result, {x}) : result;
}

Tensor softsign(const Tensor& x) {
  BRAZE_OPERATOR(softsign, x);
  const Tensor wide = to_compute_type(x);
  return cast(wide / (abs(wide) + 1), real_result_type({x}));
}

Tensor tanhshrink(const Tensor& x) {
  BRAZE_OPERATOR(tanhshrink, x);
  const Tensor wide = to_compute_type(x);
  return cast(wide - tanh(wide), real_result_type({x}));
}

Tensor glu(const Tensor& x, int64_t dim) {
  BRAZE_OPERATOR(glu, x, dim);
  return activation(x, [&](const Tensor& v) {
    require_rank(v, "tensor", 1);
    const int axis = wrap_dim(dim, v.dim());
    if (v.size(axis) % 2 != 0) reject("dimension {} of shape {} must have an even size", axis, show(v.shape()));
    const std::vector<Tensor> halves = chunk(v, 2, axis);
    return halves[0] * sigmoid(halves[1]);
  });
}

Tensor softmax(const Tensor& x, Dims::One dim, const DTypeOptions& options) {
  BRAZE_OPERATOR(softmax, x, dim, options);
  const DType dtype = options.dtype.value_or(x.dtype());
  const Tensor weights = exp(shift_to_zero(cast(x, dtype), dim.dim));
  return composite("softmax", cast(weights * reciprocal(sum(weights, dim.dim, {.keepdim = true})), dtype), {x},
                   {dim.dim});
}

Tensor log_softmax(const Tensor& x, Dims::One dim, const DTypeOptions& options) {
  BRAZE_OPERATOR(log_softmax, x, dim, options);
  const DType dtype = options.dtype.value_or(x.dtype());
  const Tensor shifted = shift_to_zero(cast(x, dtype), dim.dim);
  return composite("log_softmax", cast(shifted - log(sum(exp(shifted), dim.dim, {.keepdim = true})), dtype), {x},
                   {dim.dim});
}

}  // namespace braze
