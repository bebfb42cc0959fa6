#include "braze/ops/activation.hpp"

#include <numbers>

#include "braze/ops/comparison.hpp"
#include "braze/ops/elementwise.hpp"
#include "braze/ops/reduction.hpp"
#include "frontend/operands.hpp"
#include "frontend/ops/moments.hpp"

namespace braze {

using namespace frontend;

namespace {

/// `x` in its compute type, less its largest value along `dim`, which keeps `exp` from overflowing.
Tensor shift_to_zero(const Tensor& x, int64_t dim) {
  require_floating_point(x);
  const Tensor wide = to_compute_type(x);
  return wide - reduce(ir::Combine::max, wide, wrap_dims(dim, x.dim()), true);
}

}  // namespace

Tensor relu(const Tensor& x) {
  const OperatorScope scope("relu");
  reject_boolean(x.dtype());
  return clamp_min(x, 0);
}

Tensor silu(const Tensor& x) {
  const OperatorScope scope("silu");
  require_floating_point(x);
  const Promoted in{x};
  return in.finish(in[0] * sigmoid(in[0]));
}

Tensor gelu(const Tensor& x, const GeluOptions& options) {
  const OperatorScope scope("gelu");
  require_floating_point(x);
  const Promoted in{x};
  const Tensor& wide = in[0];
  if (options.approximate == Approximate::none)
    return in.finish(wide * 0.5 * (1 + erf(wide * (1 / std::numbers::sqrt2))));
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
  constexpr double linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double cubic = linear * 0.044715;
  return in.finish(wide * sigmoid(wide * (square(wide) * cubic + linear)));
}

Tensor softmax(const Tensor& x, int64_t dim) {
  const OperatorScope scope("softmax");
  const Tensor weights = exp(shift_to_zero(x, dim));
  return cast(weights * reciprocal(sum(weights, dim, {.keepdim = true})), x.dtype());
}

Tensor log_softmax(const Tensor& x, int64_t dim) {
  const OperatorScope scope("log_softmax");
  const Tensor shifted = shift_to_zero(x, dim);
  return cast(shifted - log(sum(exp(shifted), dim, {.keepdim = true})), x.dtype());
}

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const LayerNormOptions& options) {
  const OperatorScope scope("layer_norm");
  require_floating_point(x);
  const Shape shape = x.shape();
  const int64_t leading = x.dim() - std::ssize(normalized_shape);
  if (normalized_shape.empty() || leading < 0 ||
      !std::equal(shape.begin() + leading, shape.end(), normalized_shape.begin())) {
    reject("normalized_shape {} must be the last one or more sizes of the input's shape {}", show(normalized_shape),
           show(shape));
  }
  const DType dtype = compute_type(x.dtype());
  auto parameter = [&](std::string_view name, const Tensor& given) {
    if (given.shape() != normalized_shape || (given.dtype() != x.dtype() && given.dtype() != dtype)) {
      reject("the {} is {}{}, and must be {}{}", name, to_string(given.dtype()), show(given.shape()),
             to_string(x.dtype()), show(normalized_shape));
    }
    return cast(given, dtype);
  };

  const auto [centered, squares] = moments(cast(x, dtype), std::views::iota(leading, x.dim()));
  Tensor result = centered * rsqrt(squares / product(normalized_shape) + options.eps);
  if (options.weight) result = result * parameter("weight", *options.weight);
  if (options.bias) result = result + parameter("bias", *options.bias);
  return cast(result, x.dtype());
}

}  // namespace braze
