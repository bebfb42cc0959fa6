#include <numbers>

#include "braze/ops.hpp"
#include "frontend/ops/common/operands.hpp"
#include "frontend/ops/complex/functions.hpp"
#include "frontend/tracing/own_derivative.hpp"

namespace braze {

using namespace frontend;
using ir::Op;

namespace {

constexpr double pi = std::numbers::pi;
constexpr double ln2 = std::numbers::ln2;
// Beyond this, x * x + 1 is x * x even in f64, and the square is still far from overflowing in f32.
constexpr double swallows_one = 0x1p28;

template <class... Operands>
Tensor primitive(Op op, const Operands&... operands) {
  return inexact_formula([&](const auto&... wide) { return map(op, {wide...}); }, operands...);
}

/// For a formula whose own derivative would be wrong at 0, or overflow. `slope` gets the operand and the result.
template <class Formula, class Slope>
Tensor smooth_function(const Tensor& x, const Formula& formula, const Slope& slope) {
  return real_formula([&](const Tensor& v) { return with_slope(formula(v), v, slope); }, x);
}

/// sqrt(1 - x * x), with no cancellation near 1.
Tensor other_leg(const Tensor& x) { return sqrt((1 - x) * (1 + x)); }

/// Winitzki's estimate, which is within 0.2%, and then Halley's method, which triples the digits at each step.
Tensor inverse_erf(const Tensor& x) {
  constexpr double winitzki = 0.147;
  const Tensor a = abs(x);
  const Tensor logarithm = log1p(-a) + log1p(a);
  const Tensor middle = 2 / (pi * winitzki) + logarithm / 2;
  const Tensor is_small = a < 0.25;
  Tensor y =
      where(is_small, a / (2 * std::numbers::inv_sqrtpi), sqrt(sqrt(square(middle) - logarithm / winitzki) - middle));
  for (int steps = x.dtype() == f64 ? 3 : 2; steps > 0; --steps) {
    const Tensor excess = where(is_small, erf(y) - a, (1 - a) - erfc(y));
    y = y - excess / (2 * std::numbers::inv_sqrtpi * exp(-square(y)) + y * excess);
  }
  return copysign(where(a == 1, infinity, y), x);
}

/// Moves x up to where the asymptotic series is exact to f64.
Tensor digamma_of_positive(const Tensor& x) {
  constexpr int shift = 10;
  const Tensor y = x + shift;
  const Tensor z = 1 / square(y);
  Tensor series = 1.0 / 12;
  for (const double bernoulli : {-691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12})
    series = series * z + bernoulli;
  Tensor result = log(y) - 0.5 / y - series * z;
  for (int k = shift; k-- > 0;) result = result - 1 / (k == 0 ? x : x + k);
  return result;
}

}  // namespace

Tensor sqrt(const Tensor& x) {
  BRAZE_OPERATOR(sqrt, x);
  return primitive(Op::sqrt, x);
}

Tensor exp(const Tensor& x) {
  BRAZE_OPERATOR(exp, x);
  return primitive(Op::exp, x);
}

Tensor expm1(const Tensor& x) {
  BRAZE_OPERATOR(expm1, x);
  return primitive(Op::expm1, x);
}

Tensor log(const Tensor& x) {
  BRAZE_OPERATOR(log, x);
  return primitive(Op::log, x);
}

Tensor log2(const Tensor& x) {
  BRAZE_OPERATOR(log2, x);
  return primitive(Op::log2, x);
}

Tensor log10(const Tensor& x) {
  BRAZE_OPERATOR(log10, x);
  return primitive(Op::log10, x);
}

Tensor log1p(const Tensor& x) {
  BRAZE_OPERATOR(log1p, x);
  return primitive(Op::log1p, x);
}

Tensor sin(const Tensor& x) {
  BRAZE_OPERATOR(sin, x);
  return primitive(Op::sin, x);
}

Tensor cos(const Tensor& x) {
  BRAZE_OPERATOR(cos, x);
  return primitive(Op::cos, x);
}

Tensor tanh(const Tensor& x) {
  BRAZE_OPERATOR(tanh, x);
  return primitive(Op::tanh, x);
}

Tensor erf(const Tensor& x) {
  BRAZE_OPERATOR(erf, x);
  return primitive(Op::erf, x);
}

Tensor erfc(const Tensor& x) {
  BRAZE_OPERATOR(erfc, x);
  return primitive(Op::erfc, x);
}

Tensor lgamma(const Tensor& x) {
  BRAZE_OPERATOR(lgamma, x);
  return primitive(Op::lgamma, x);
}

Tensor sigmoid(const Tensor& x) {
  BRAZE_OPERATOR(sigmoid, x);
  return primitive(Op::sigmoid, x);
}

Tensor atan2(const Tensor& y, const Tensor& x) {
  BRAZE_OPERATOR(atan2, y, x);
  return primitive(Op::atan2, y, x);
}

Tensor logaddexp(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(logaddexp, a, b);
  return primitive(Op::logaddexp, a, b);
}

Tensor reciprocal(const Tensor& x) {
  BRAZE_OPERATOR(reciprocal, x);
  return inexact_formula([](const Tensor& v) { return 1 / v; }, x);
}

Tensor rsqrt(const Tensor& x) {
  BRAZE_OPERATOR(rsqrt, x);
  return inexact_formula([](const Tensor& v) { return 1 / sqrt(v); }, x);
}

Tensor exp2(const Tensor& x) {
  BRAZE_OPERATOR(exp2, x);
  return inexact_formula([](const Tensor& v) { return pow(2, v); }, x);
}

Tensor tan(const Tensor& x) {
  BRAZE_OPERATOR(tan, x);
  if (is_complex(x.dtype())) return inexact_formula(complex_tan, x);
  return real_formula([](const Tensor& v) { return sin(v) / cos(v); }, x);
}

Tensor asin(const Tensor& x) {
  BRAZE_OPERATOR(asin, x);
  if (is_complex(x.dtype())) return inexact_formula(complex_asin, x);
  return smooth_function(
      x, [](const Tensor& v) { return atan2(v, other_leg(v)); },
      [](const Tensor& v, const Tensor&) { return 1 / other_leg(v); });
}

Tensor acos(const Tensor& x) {
  BRAZE_OPERATOR(acos, x);
  if (is_complex(x.dtype())) return inexact_formula(complex_acos, x);
  return smooth_function(
      x, [](const Tensor& v) { return atan2(other_leg(v), v); },
      [](const Tensor& v, const Tensor&) { return -1 / other_leg(v); });
}

Tensor atan(const Tensor& x) {
  BRAZE_OPERATOR(atan, x);
  if (is_complex(x.dtype())) return inexact_formula(complex_atan, x);
  return real_formula([](const Tensor& v) { return atan2(v, 1); }, x);
}

Tensor sinc(const Tensor& x) {
  BRAZE_OPERATOR(sinc, x);
  return inexact_formula(
      [](const Tensor& v) {
        const Tensor angle = where(v == 0, 1, v) * pi;
        return where(v == 0, 1 - square(v * pi) / 6, sin(angle) / angle);  // the series has the right derivatives at 0
      },
      x);
}

Tensor deg2rad(const Tensor& x) {
  BRAZE_OPERATOR(deg2rad, x);
  return real_formula([](const Tensor& v) { return v * (pi / 180); }, x);
}

Tensor rad2deg(const Tensor& x) {
  BRAZE_OPERATOR(rad2deg, x);
  return real_formula([](const Tensor& v) { return v * (180 / pi); }, x);
}

// exp(x) overflows a little before these two do, so they go through exp(x / 2).
Tensor sinh(const Tensor& x) {
  BRAZE_OPERATOR(sinh, x);
  if (is_complex(x.dtype())) return inexact_formula(complex_sinh, x);
  return smooth_function(
      x,
      [](const Tensor& v) {
        const Tensor less_one = expm1(abs(v) / 2);
        const Tensor root = less_one + 1;
        const Tensor size = (less_one + where(isinf(root), 1, less_one / root)) * ((root + 1 / root) / 2);
        return where(abs(v) < 1 / swallows_one, v, copysign(size, v));  // halving would round a subnormal
      },
      [](const Tensor& v, const Tensor&) { return cosh(v); });
}

Tensor cosh(const Tensor& x) {
  BRAZE_OPERATOR(cosh, x);
  if (is_complex(x.dtype())) return inexact_formula(complex_cosh, x);
  return smooth_function(
      x,
      [](const Tensor& v) {
        const Tensor root = exp(abs(v) / 2);
        return root / 2 * root + 0.5 / square(root);
      },
      [](const Tensor& v, const Tensor&) { return sinh(v); });
}

Tensor asinh(const Tensor& x) {
  BRAZE_OPERATOR(asinh, x);
  if (is_complex(x.dtype())) return inexact_formula(complex_asinh, x);
  return smooth_function(
      x,
      [](const Tensor& v) {
        const Tensor a = abs(v);
        return copysign(where(a > swallows_one, log(a) + ln2, log1p(a + a * a / (1 + sqrt(1 + a * a)))), v);
      },
      [](const Tensor& v, const Tensor&) { return rsqrt(square(v) + 1); });
}

Tensor acosh(const Tensor& x) {
  BRAZE_OPERATOR(acosh, x);
  if (is_complex(x.dtype())) return inexact_formula(complex_acosh, x);
  return smooth_function(
      x,
      [](const Tensor& v) {
        const Tensor above = where(v < 1, not_a_number, v - 1);
        return where(v > swallows_one, log(v) + ln2, log1p(above + sqrt(above * (above + 2))));
      },
      [](const Tensor& v, const Tensor&) { return rsqrt((v - 1) * (v + 1)); });
}

Tensor atanh(const Tensor& x) {
  BRAZE_OPERATOR(atanh, x);
  if (is_complex(x.dtype())) return inexact_formula(complex_atanh, x);
  return smooth_function(
      x, [](const Tensor& v) { return copysign(log1p(2 * abs(v) / (1 - abs(v))) / 2, v); },
      [](const Tensor& v, const Tensor&) { return 1 / ((1 - v) * (1 + v)); });
}

Tensor erfinv(const Tensor& x) {
  BRAZE_OPERATOR(erfinv, x);
  return smooth_function(
      x, inverse_erf, [](const Tensor&, const Tensor& y) { return exp(square(y)) / (2 * std::numbers::inv_sqrtpi); });
}

Tensor digamma(const Tensor& x) {
  BRAZE_OPERATOR(digamma, x);
  return real_formula(
      [](const Tensor& v) {
        const Tensor wide = v.to(f64);  // the terms cancel around its zero
        const Tensor turn = where(wide < 0, frac(wide), 0.25);
        const Tensor direct = digamma_of_positive(where(wide < 0, 1 - wide, wide));
        return where(wide < 0, where(turn == 0, not_a_number, direct - pi / tan(turn * pi)), direct);
      },
      x);
}

Tensor hypot(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(hypot, a, b);
  auto formula = [](const Tensor& x, const Tensor& y) {
    const Tensor longer = maximum(abs(x), abs(y));
    const Tensor ratio = where(longer == 0, 0, minimum(abs(x), abs(y)) / longer);
    return with_derivative(where(isinf(x) | isinf(y), infinity, longer * sqrt(1 + square(ratio))), {x, y},
                           [](const Tensor& g, const Tensors& in, const Tensor& length) {
                             return Tensors{g * (in[0] / length), g * (in[1] / length)};
                           });
  };
  return real_formula(formula, a, b);
}

Tensor xlogy(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(xlogy, a, b);
  auto formula = [](const Tensor& x, const Tensor& y) {
    return with_derivative(where((x == 0) & ~isnan(y), 0, x * log(y)), {x, y},
                           [](const Tensor& g, const Tensors& in, const Tensor&) {
                             return Tensors{g * log(where((in[0] == 0) & (in[1] <= 0), 1, in[1])), g * (in[0] / in[1])};
                           });
  };
  return real_formula(formula, a, b);
}

Tensor logit(const Tensor& x, std::optional<double> eps) {
  BRAZE_OPERATOR(logit, x, eps);
  auto formula = [&](const Tensor& v) {
    const Tensor p = eps && *eps >= 0 ? where(v < *eps, *eps, clamp_max(v, 1 - *eps)) : v;
    return log(p / (1 - p));
  };
  return smooth_function(x, formula, [eps](const Tensor& v, const Tensor&) {
    if (!eps || *eps < 0) return where((v < 0) | (v > 1), not_a_number, 1 / (v * (1 - v)));
    const Tensor is_clamped = (v < *eps) | (v > 1 - *eps);
    return where(is_clamped, 0, 1 / where(is_clamped, 1, v * (1 - v)));
  });
}

}  // namespace braze
