#include "braze/ops.hpp"
#include "frontend/ops/common/operands.hpp"
#include "frontend/tracing/own_derivative.hpp"

namespace braze {

using namespace frontend;
using ir::Op;

namespace {

enum class Order : uint8_t { given, swapped };

Tensor binary(Op op, const Tensor& a, const Tensor& b, Order order = Order::given) {
  const Promoted in{a, b};
  return in.finish(order == Order::given ? map(op, {in[0], in[1]}) : map(op, {in[1], in[0]}));
}

/// As in PyTorch, an element that equals its limit shares the gradient with a tensor, and gets none beside a number.
Tensor limited(Op op, const Tensor& x, const Tensor& limit, bool is_number) {
  Tensor result = map(op, {limit, x});
  if (!is_number) return result;
  return with_derivative(result, {x, limit}, [op](const Tensor& g, const Tensors& in, const Tensor&) {
    const Tensor is_free = op == Op::max ? in[0] > in[1] : in[0] < in[1];
    return Tensors{where(is_free, g, 0), where(is_free, 0, g)};
  });
}

/// Between two tensors. As in PyTorch, limits that are equal share nothing.
Tensors through_limits(const Tensor& g, const Tensors& in, const Tensor& /*result*/) {
  const auto& [x, low, high] = std::tie(in[0], in[1], in[2]);
  const Tensor own = where((low <= x) & (x <= high), where((x == low) != (x == high), g * 0.5, g), 0);
  return {own, where((x <= low) & (low <= high), g - own, 0), where((x >= high) | (low > high), g - own, 0)};
}

Tensor bound(Op op, const Tensor& x, const Tensor& limit) {
  const Promoted in{x, limit};
  require_numbers_fit({x, limit}, in.dtype());
  return in.finish(limited(op, in[0], in[1], is_weak(limit)));
}

Tensor logical(Op op, const Tensor& a, const Tensor& b) {
  const Promoted in({a, b}, boolean);
  return in.finish(map(op, {in[0], in[1]}));
}

Tensor without_nan(Op op, const Tensor& a, const Tensor& b) {
  const Promoted in{a, b};
  return in.finish(where(isnan(in[0]), in[1], where(isnan(in[1]), in[0], map(op, {in[0], in[1]}))));
}

double largest_finite(DType dtype) {
  if (ir::is_half(dtype)) return dtype == f16 ? 0x1.ffcp15 : 0x1.fep127;
  return dtype == f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

}  // namespace

Tensor eq(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(eq, a, b);
  return binary(Op::eq, a, b);
}

Tensor ne(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(ne, a, b);
  return binary(Op::ne, a, b);
}

Tensor lt(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(lt, a, b);
  return binary(Op::lt, a, b);
}

Tensor le(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(le, a, b);
  return binary(Op::le, a, b);
}

Tensor gt(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(gt, a, b);
  return binary(Op::lt, a, b, Order::swapped);
}

Tensor ge(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(ge, a, b);
  return binary(Op::le, a, b, Order::swapped);
}

Tensor isnan(const Tensor& x) {
  BRAZE_OPERATOR(isnan, x);
  return binary(Op::ne, x, x);
}

Tensor maximum(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(maximum, a, b);
  return binary(Op::max, a, b);
}

Tensor minimum(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(minimum, a, b);
  return binary(Op::min, a, b);
}

Tensor clamp_min(const Tensor& x, const Tensor& min) {
  BRAZE_OPERATOR(clamp_min, x, min);
  return bound(Op::max, x, min);
}

Tensor clamp_max(const Tensor& x, const Tensor& max) {
  BRAZE_OPERATOR(clamp_max, x, max);
  return bound(Op::min, x, max);
}

Tensor fmax(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(fmax, a, b);
  return without_nan(Op::max, a, b);
}

Tensor fmin(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(fmin, a, b);
  return without_nan(Op::min, a, b);
}

Tensor isposinf(const Tensor& x) {
  BRAZE_OPERATOR(isposinf, x);
  reject_complex(x.dtype());
  return binary(Op::eq, x, infinity);
}

Tensor isneginf(const Tensor& x) {
  BRAZE_OPERATOR(isneginf, x);
  reject_complex(x.dtype());
  return binary(Op::eq, x, -infinity);
}

Tensor isinf(const Tensor& x) {
  BRAZE_OPERATOR(isinf, x);
  if (is_complex(x.dtype())) return isinf(real(x)) | isinf(imag(x));
  return isposinf(is_floating_point(x.dtype()) ? abs(x) : x);
}

Tensor isfinite(const Tensor& x) {
  BRAZE_OPERATOR(isfinite, x);
  if (is_complex(x.dtype())) return isfinite(real(x)) & isfinite(imag(x));
  return (is_floating_point(x.dtype()) ? abs(x) : x) < infinity;
}

Tensor isclose(const Tensor& a, const Tensor& b, const CloseOptions& options) {
  BRAZE_OPERATOR(isclose, a, b, options);
  if (!is_weak(a) && !is_weak(b)) require_dtype(b, "second tensor", a.dtype());
  if (!(options.rtol >= 0 && options.atol >= 0))
    reject("rtol {} and atol {} must not be negative", options.rtol, options.atol);
  const Promoted in({a, b}, inexact_result_type({a, b}));
  const Tensor distance = abs(in[0] - in[1]);
  const Tensor is_close = (a == b) | (isfinite(distance) & (distance <= options.atol + abs(in[1] * options.rtol)));
  return options.equal_nan ? is_close | (isnan(a) & isnan(b)) : is_close;
}

Tensor logical_and(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(logical_and, a, b);
  return logical(Op::bit_and, a, b);
}

Tensor logical_or(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(logical_or, a, b);
  return logical(Op::bit_or, a, b);
}

Tensor logical_xor(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(logical_xor, a, b);
  return logical(Op::bit_xor, a, b);
}

Tensor logical_not(const Tensor& x) {
  BRAZE_OPERATOR(logical_not, x);
  return logical_xor(x, true);
}

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(where, condition, a, b);
  if (condition.dtype() != boolean) reject("needs a boolean condition, and got {}", to_string(condition.dtype()));
  const DType dtype = result_type({condition, a, b});
  require_numbers_fit({a, b}, compute_type(dtype));
  const Shape shape = broadcast_shapes(condition.shape(), broadcast_shapes(a.shape(), b.shape()));
  auto prepare = [&](const Tensor& x) { return spread_to(cast(x, dtype), shape); };
  Tensor chosen = map(Op::select, {spread_to(condition, shape), prepare(a), prepare(b)});
  return is_weak(condition) && is_weak(a) && is_weak(b) ? weaken(std::move(chosen)) : chosen;
}

Tensor clamp(const Tensor& x, const std::optional<Tensor>& min, const std::optional<Tensor>& max) {
  BRAZE_OPERATOR(clamp, x, min, max);
  if (min && max) {
    const Promoted in{x, *min, *max};
    require_numbers_fit({x, *min, *max}, in.dtype());
    const Tensor result = limited(Op::min, limited(Op::max, in[0], in[1], is_weak(*min)), in[2], is_weak(*max));
    const bool has_number = is_weak(*min) || is_weak(*max);
    return in.finish(has_number ? result : with_derivative(result, {in[0], in[1], in[2]}, through_limits));
  }
  if (min) return clamp_min(x, *min);
  if (max) return clamp_max(x, *max);
  reject("needs at least one of `min` and `max`");
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, const Tensor& value) {
  BRAZE_OPERATOR(masked_fill, x, mask, value);
  require_dtype(mask, "mask", boolean);
  const Tensor filler = full({}, value, {x.dtype()});
  if (!is_weak(value)) require_fits(value, x.dtype());  // as PyTorch does here, and not in `full`
  return where(mask, filler, x);
}

Tensor nan_to_num(const Tensor& x, const NanToNumOptions& options) {
  BRAZE_OPERATOR(nan_to_num, x, options);
  if (is_complex(x.dtype())) return complex(nan_to_num(real(x), options), nan_to_num(imag(x), options));
  if (!is_floating_point(x.dtype())) return clone(x);
  const double largest = largest_finite(x.dtype());
  const Tensor bounded =
      where(isposinf(x), options.posinf.value_or(largest), where(isneginf(x), options.neginf.value_or(-largest), x));
  return where(isnan(x), options.nan, bounded);
}

bool allclose(const Tensor& a, const Tensor& b, const CloseOptions& options) {
  const OperatorScope scope("allclose");
  return all(isclose(a, b, options)).item<bool>();
}

bool equal(const Tensor& a, const Tensor& b) {
  const OperatorScope scope("equal");
  return a.shape() == b.shape() && all(eq(a, b)).item<bool>();
}

}  // namespace braze
