// The inverse functions and tanh follow Kahan, "Branch Cuts for Complex Elementary Functions" (1987).
#include "frontend/ops/complex/functions.hpp"

#include <numbers>

#include "frontend/ops/complex/parts.hpp"
#include "frontend/tracing/own_derivative.hpp"

namespace braze::frontend {
namespace {

using Slope = std::function<Tensor(const Tensor& z, const Tensor& result)>;

/// The parts of a formula choose among values that may overflow, so their own derivatives would not do.
Tensor analytic(Parts (*formula)(const Parts&), const Tensor& z, const Slope& slope) {
  return with_slope(from_parts(formula(parts_of(z))), z, slope);
}

/// For an odd function f, this is f(iz) / i.
template <Parts (*formula)(const Parts&)>
Parts turned(const Parts& z) {
  const auto [re, im] = formula({z.im, z.re});
  return {im, re};
}

/// A zero stays one, even beside an infinity.
Tensor times(const Tensor& a, const Tensor& b) {
  return where((a == 0) | (b == 0), copysign(0, a) * copysign(1, b), a * b);
}

/// exp(x) times each factor. Near the end of its range that takes two steps, since only the product may be finite.
Parts scaled_by_exp(const Tensor& x, const Parts& factors) {
  const Tensor is_large = x > (x.dtype() == f64 ? 700 : 80);
  const Tensor first = exp(where(is_large, x / 2, x)), second = where(is_large, first, 1);
  return {times(times(first, factors.re), second), times(times(first, factors.im), second)};
}

Parts exp_of(const Parts& z) {
  const auto [re, im] = scaled_by_exp(z.re, {cos(z.im), sin(z.im)});
  return {where(isposinf(z.re) & ~isfinite(z.im), infinity, re), im};
}

Parts expm1_of(const Parts& z) {
  const auto [re, im] = exp_of(z);
  return {where(abs(z.re) < 1, expm1(z.re) * cos(z.im) - 2 * square(sin(z.im / 2)), re - 1), im};
}

/// The logarithm of the length, which neither overflows nor cancels near 1.
Tensor log_length(const Parts& z) {
  const Tensor larger = maximum(abs(z.re), abs(z.im)), smaller = minimum(abs(z.re), abs(z.im));
  const Tensor is_near_one = (larger > 0.5) & (larger < 2);
  const Tensor ratio = where(larger == 0, 0, smaller / larger);
  const Tensor excess = where(is_near_one, (larger - 1) * (larger + 1) + square(smaller), square(ratio));
  return where(isinf(z.re) | isinf(z.im), infinity, log(where(is_near_one, 1, larger)) + log1p(excess) / 2);
}

Parts log_of(const Parts& z) { return {log_length(z), atan2(z.im, z.re)}; }

Parts log1p_of(const Parts& z) {
  const auto [re, im] = log_of({z.re + 1, z.im});
  return {where(maximum(abs(z.re), abs(z.im)) < 0.5, log1p(z.re * (z.re + 2) + square(z.im)) / 2, re), im};
}

Parts sqrt_of(const Parts& z) {
  // Large parts shrink and small ones grow, by a square, so that their sum is finite and has all its digits.
  const Tensor is_large = maximum(abs(z.re), abs(z.im)) > 1;
  const Tensor scale = cast(where(is_large, 0.5, 0x1p27), z.re.dtype());
  const Tensor re = z.re * square(scale), im = z.im * square(scale);
  const Tensor larger = sqrt((abs(re) + hypot(re, im)) / 2) / scale;
  const Tensor smaller = where(larger == 0, 0, abs(z.im) / (2 * larger));
  const Tensor is_left = z.re < 0;
  auto unless_infinite = [&](const Tensor& part) { return where(isinf(z.im), infinity, part); };
  return {unless_infinite(where(is_left, smaller, larger)),
          copysign(unless_infinite(where(is_left, larger, smaller)), z.im)};
}

/// sinh(x) times the first factor, and cosh(x) times the second.
Parts hyperbolic(const Tensor& x, const Parts& factors) {
  constexpr double swallows_the_inverse = 20;  // from here on exp(-x) is lost beside exp(x)
  const Tensor is_far = abs(x) > swallows_the_inverse;
  const Parts far = scaled_by_exp(abs(x), {copysign(0.5, x) * factors.re, factors.im / 2});
  return {where(is_far, far.re, times(sinh(x), factors.re)), where(is_far, far.im, times(cosh(x), factors.im))};
}

Parts sinh_of(const Parts& z) {
  const auto [re, im] = hyperbolic(z.re, {cos(z.im), sin(z.im)});
  return {where(isinf(z.re) & ~isfinite(z.im), z.re, re), im};
}

Parts cosh_of(const Parts& z) {
  const auto [im, re] = hyperbolic(z.re, {sin(z.im), cos(z.im)});
  return {where(isinf(z.re) & ~isfinite(z.im), infinity, re), im};
}

Parts cos_of(const Parts& z) { return cosh_of({-z.im, z.re}); }

Parts tanh_of(const Parts& z) {
  constexpr double saturated = 20;  // the real part is 1 even in f64
  const Tensor is_far = abs(z.re) > saturated;
  const Tensor t = tan(z.im), beta = 1 + square(t), s = sinh(z.re);
  const Tensor divisor = 1 + beta * square(s);
  return {where(is_far, copysign(1, z.re), times(s, beta * sqrt(1 + square(s)) / divisor)),
          where(is_far, times(4 * t / beta, exp(-2 * abs(z.re))), where(z.im == 0, z.im, t / divisor))};
}

/// The inverse hyperbolic sine of the imaginary part of conj(a) * b, whose size is about that of `z`.
Tensor depth_of(const Parts& a, const Parts& b, const Parts& z) {
  const Tensor cross = times(a.re, b.im) - times(a.im, b.re);
  return where(isinf(cross), copysign(log_length(z) + std::numbers::ln2, cross), asinh(cross));
}

Parts asin_of(const Parts& z) {
  const Parts below = sqrt_of({1 - z.re, -z.im}), above = sqrt_of({1 + z.re, z.im});
  return {atan2(z.re, times(below.re, above.re) - times(below.im, above.im)), depth_of(below, above, z)};
}

Parts acos_of(const Parts& z) {
  const Parts below = sqrt_of({1 - z.re, -z.im}), above = sqrt_of({1 + z.re, z.im});
  return {2 * atan2(below.re, above.re), depth_of(above, below, z)};
}

Parts acosh_of(const Parts& z) {
  const auto [re, im] = acos_of(z);
  return {abs(im), copysign(re, z.im)};
}

Parts atanh_of(const Parts& z) {
  constexpr double swallows_one = 0x1p28;
  const Tensor x = abs(z.re), length = hypot(z.re, z.im);
  const Tensor is_far = length > swallows_one, distance = hypot(1 - x, z.im);
  const Tensor near_the_pole = (log(hypot(1 + x, z.im)) - log(distance)) / 2;
  const Tensor re = where(distance < 0.5, near_the_pole, log1p(4 * (x / distance) / distance) / 4);
  const Tensor im = atan2(2 * z.im, (1 - x) * (1 + x) - square(z.im)) / 2;
  return {copysign(where(isinf(length) | (x == 0), 0, re), z.re),
          where(is_far & ~isnan(z.im), copysign(std::numbers::pi / 2, z.im), im)};
}

}  // namespace

Tensor complex_abs(const Tensor& z) {
  const auto [re, im] = parts_of(z);
  return with_derivative(hypot(re, im), {z},
                         [](const Tensor& g, const Tensors& in, const Tensor&) { return Tensors{g * sgn(in[0])}; });
}

// Smith's: it divides by the larger part first, so that no square overflows.
Tensor complex_div(const Tensor& a, const Tensor& b) {
  const Parts x = parts_of(a), y = parts_of(b);
  const Tensor is_wide = abs(y.re) >= abs(y.im);
  const Tensor larger = where(is_wide, y.re, y.im), smaller = where(is_wide, y.im, y.re);
  const Tensor ratio = where(larger == 0, 0, smaller / larger);
  const Tensor divisor = where(larger == 0, 0, larger + smaller * ratio);
  const Parts top{where(is_wide, x.re + x.im * ratio, x.re * ratio + x.im),
                  where(is_wide, x.im - x.re * ratio, x.im * ratio - x.re)};
  return with_derivative(from_parts({top.re / divisor, top.im / divisor}), {a, b},
                         [](const Tensor& g, const Tensors& in, const Tensor& quotient) {
                           return Tensors{g / conj(in[1]), -g * conj(quotient / in[1])};
                         });
}

Tensor complex_pow(const Tensor& base, const Tensor& exponent) {
  const Parts w = parts_of(exponent), logarithm = log_of(parts_of(base));
  const Parts product{times(w.re, logarithm.re) - w.im * logarithm.im, w.re * logarithm.im + times(w.im, logarithm.re)};
  return with_derivative(
      from_parts(exp_of(product)), {base, exponent}, [](const Tensor& g, const Tensors& in, const Tensor& y) {
        const Tensor slope = in[1] * pow(where(in[1] == 0, 1, in[0]), in[1] - 1);
        return Tensors{g * conj(slope), g * conj(y * log(where((in[0] == 0) & (real(in[1]) >= 0), 1, in[0])))};
      });
}

Tensor complex_sqrt(const Tensor& z) {
  return analytic(sqrt_of, z, [](const Tensor&, const Tensor& y) { return 0.5 / y; });
}

Tensor complex_exp(const Tensor& z) {
  return analytic(exp_of, z, [](const Tensor&, const Tensor& y) { return y; });
}

Tensor complex_expm1(const Tensor& z) {
  return analytic(expm1_of, z, [](const Tensor&, const Tensor& y) { return y + 1; });
}

Tensor complex_log(const Tensor& z) {
  return analytic(log_of, z, [](const Tensor& v, const Tensor&) { return 1 / v; });
}

Tensor complex_log1p(const Tensor& z) {
  return analytic(log1p_of, z, [](const Tensor& v, const Tensor&) { return 1 / (v + 1); });
}

Tensor complex_sin(const Tensor& z) {
  return analytic(turned<sinh_of>, z, [](const Tensor& v, const Tensor&) { return cos(v); });
}

Tensor complex_cos(const Tensor& z) {
  return analytic(cos_of, z, [](const Tensor& v, const Tensor&) { return -sin(v); });
}

Tensor complex_tan(const Tensor& z) {
  return analytic(turned<tanh_of>, z, [](const Tensor&, const Tensor& y) { return 1 + square(y); });
}

Tensor complex_sinh(const Tensor& z) {
  return analytic(sinh_of, z, [](const Tensor& v, const Tensor&) { return cosh(v); });
}

Tensor complex_cosh(const Tensor& z) {
  return analytic(cosh_of, z, [](const Tensor& v, const Tensor&) { return sinh(v); });
}

Tensor complex_tanh(const Tensor& z) {
  return analytic(tanh_of, z, [](const Tensor&, const Tensor& y) { return 1 - square(y); });
}

Tensor complex_asin(const Tensor& z) {
  return analytic(asin_of, z, [](const Tensor& v, const Tensor&) { return rsqrt(1 - square(v)); });
}

Tensor complex_acos(const Tensor& z) {
  return analytic(acos_of, z, [](const Tensor& v, const Tensor&) { return -rsqrt(1 - square(v)); });
}

Tensor complex_atan(const Tensor& z) {
  return analytic(turned<atanh_of>, z, [](const Tensor& v, const Tensor&) { return 1 / (1 + square(v)); });
}

Tensor complex_asinh(const Tensor& z) {
  return analytic(turned<asin_of>, z, [](const Tensor& v, const Tensor&) { return rsqrt(1 + square(v)); });
}

Tensor complex_acosh(const Tensor& z) {
  return analytic(acosh_of, z, [](const Tensor& v, const Tensor&) { return rsqrt(v + 1) * rsqrt(v - 1); });
}

Tensor complex_atanh(const Tensor& z) {
  return analytic(atanh_of, z, [](const Tensor& v, const Tensor&) { return 1 / (1 - square(v)); });
}

}  // namespace braze::frontend
