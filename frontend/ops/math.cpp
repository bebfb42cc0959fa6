#include <numbers>

#include "braze/ops.hpp"
#include "frontend/operands.hpp"

namespace braze {

using namespace frontend;
using ir::Op;

namespace {

constexpr double pi = std::numbers::pi;
constexpr double ln2 = std::numbers::ln2;
// Beyond this, x * x + 1 is x * x even in f64, and the square is still far from overflowing in f32.
constexpr double swallows_one = 0x1p28;

template <class... Operands>
Tensor primitive(const char* name, Op op, const Operands&... operands) {
  return real_formula(name, [&](const auto&... wide) { return map(op, {wide...}); }, operands...);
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

Tensor sqrt(const Tensor& x) { return primitive("sqrt", Op::sqrt, x); }
Tensor exp(const Tensor& x) { return primitive("exp", Op::exp, x); }
Tensor expm1(const Tensor& x) { return primitive("expm1", Op::expm1, x); }
Tensor log(const Tensor& x) { return primitive("log", Op::log, x); }
Tensor log2(const Tensor& x) { return primitive("log2", Op::log2, x); }
Tensor log10(const Tensor& x) { return primitive("log10", Op::log10, x); }
Tensor log1p(const Tensor& x) { return primitive("log1p", Op::log1p, x); }
Tensor sin(const Tensor& x) { return primitive("sin", Op::sin, x); }
Tensor cos(const Tensor& x) { return primitive("cos", Op::cos, x); }
Tensor tanh(const Tensor& x) { return primitive("tanh", Op::tanh, x); }
Tensor erf(const Tensor& x) { return primitive("erf", Op::erf, x); }
Tensor erfc(const Tensor& x) { return primitive("erfc", Op::erfc, x); }
Tensor lgamma(const Tensor& x) { return primitive("lgamma", Op::lgamma, x); }
Tensor sigmoid(const Tensor& x) { return primitive("sigmoid", Op::sigmoid, x); }
Tensor atan2(const Tensor& y, const Tensor& x) { return primitive("atan2", Op::atan2, y, x); }
Tensor logaddexp(const Tensor& a, const Tensor& b) { return primitive("logaddexp", Op::logaddexp, a, b); }

Tensor reciprocal(const Tensor& x) {
  return real_formula("reciprocal", [](const Tensor& v) { return 1 / v; }, x);
}

Tensor rsqrt(const Tensor& x) {
  return real_formula("rsqrt", [](const Tensor& v) { return 1 / sqrt(v); }, x);
}

Tensor exp2(const Tensor& x) {
  return real_formula("exp2", [](const Tensor& v) { return pow(2, v); }, x);
}

Tensor tan(const Tensor& x) {
  return real_formula("tan", [](const Tensor& v) { return sin(v) / cos(v); }, x);
}

Tensor asin(const Tensor& x) {
  return real_formula("asin", [](const Tensor& v) { return atan2(v, other_leg(v)); }, x);
}

Tensor acos(const Tensor& x) {
  return real_formula("acos", [](const Tensor& v) { return atan2(other_leg(v), v); }, x);
}

Tensor atan(const Tensor& x) {
  return real_formula("atan", [](const Tensor& v) { return atan2(v, 1); }, x);
}

Tensor sinc(const Tensor& x) {
  return real_formula("sinc", [](const Tensor& v) { return where(v == 0, 1, sin(v * pi) / (v * pi)); }, x);
}

Tensor deg2rad(const Tensor& x) {
  return real_formula("deg2rad", [](const Tensor& v) { return v * (pi / 180); }, x);
}

Tensor rad2deg(const Tensor& x) {
  return real_formula("rad2deg", [](const Tensor& v) { return v * (180 / pi); }, x);
}

// exp(x) overflows a little before these two do, so they go through exp(x / 2).
Tensor sinh(const Tensor& x) {
  return real_formula(
      "sinh",
      [](const Tensor& v) {
        const Tensor less_one = expm1(abs(v) / 2);
        const Tensor root = less_one + 1;
        return copysign((less_one + where(isinf(root), 1, less_one / root)) * ((root + 1 / root) / 2), v);
      },
      x);
}

Tensor cosh(const Tensor& x) {
  return real_formula(
      "cosh",
      [](const Tensor& v) {
        const Tensor root = exp(abs(v) / 2);
        return root / 2 * root + 0.5 / square(root);
      },
      x);
}

Tensor asinh(const Tensor& x) {
  return real_formula(
      "asinh",
      [](const Tensor& v) {
        const Tensor a = abs(v);
        return copysign(where(a > swallows_one, log(a) + ln2, log1p(a + a * a / (1 + sqrt(1 + a * a)))), v);
      },
      x);
}

Tensor acosh(const Tensor& x) {
  return real_formula(
      "acosh",
      [](const Tensor& v) {
        const Tensor above = where(v < 1, not_a_number, v - 1);
        return where(v > swallows_one, log(v) + ln2, log1p(above + sqrt(above * (above + 2))));
      },
      x);
}

Tensor atanh(const Tensor& x) {
  return real_formula("atanh", [](const Tensor& v) { return copysign(log1p(2 * abs(v) / (1 - abs(v))) / 2, v); }, x);
}

Tensor erfinv(const Tensor& x) { return real_formula("erfinv", inverse_erf, x); }

Tensor digamma(const Tensor& x) {
  return real_formula(
      "digamma",
      [](const Tensor& v) {
        const Tensor wide = v.to(f64);  // the terms cancel around its zero
        const Tensor turn = frac(wide);
        const Tensor direct = digamma_of_positive(where(wide < 0, 1 - wide, wide));
        return where(wide < 0, where(turn == 0, not_a_number, direct - pi / tan(turn * pi)), direct);
      },
      x);
}

Tensor hypot(const Tensor& a, const Tensor& b) {
  auto formula = [](const Tensor& x, const Tensor& y) {
    const Tensor longer = maximum(abs(x), abs(y));
    const Tensor ratio = where(longer == 0, 0, minimum(abs(x), abs(y)) / longer);
    return where(isinf(x) | isinf(y), infinity, longer * sqrt(1 + square(ratio)));
  };
  return real_formula("hypot", formula, a, b);
}

Tensor xlogy(const Tensor& a, const Tensor& b) {
  return real_formula(
      "xlogy", [](const Tensor& x, const Tensor& y) { return where((x == 0) & ~isnan(y), 0, x * log(y)); }, a, b);
}

Tensor logit(const Tensor& x, std::optional<double> eps) {
  auto formula = [&](const Tensor& v) {
    const Tensor p = eps && *eps >= 0 ? where(v < *eps, *eps, clamp_max(v, 1 - *eps)) : v;
    return log(p / (1 - p));
  };
  return real_formula("logit", formula, x);
}

}  // namespace braze
