#include <cmath>
#include <numbers>
#include <ranges>

#include "exporter/primitives.hpp"
#include "support/diagnostics.hpp"

namespace braze::exporter {
namespace {

using ir::Op;
using std::numbers::pi;

constexpr double infinity = std::numeric_limits<double>::infinity();

Wire exp(const Wire& x) { return node("Exp", {x}); }
Wire log(const Wire& x) { return node("Log", {x}); }
Wire round(const Wire& x) { return node("Round", {x}); }
Wire has_sign_bit(const Wire& x) { return (x < 0) | (1 / x < 0); }
Wire unit_with_sign_of(const Wire& x) { return 1 - 2 * cast(has_sign_bit(x), x.dtype); }

/// The Chebyshev series of `f` on [low, high], to the precision of a double.
Wire approximate(const Wire& x, double low, double high, long double (*f)(long double)) {
  constexpr int points = 64;
  constexpr long double negligible = 1e-17;
  std::vector<long double> series(points);
  for (int point = 0; point < points; ++point) {
    const long double angle = std::numbers::pi_v<long double> * (point + 0.5L) / points;
    const long double value = f(low + (std::cos(angle) + 1) / 2 * (high - low));
    for (int k = 0; k < points; ++k) series[k] += value * std::cos(k * angle) * 2 / points;
  }
  while (std::abs(series.back()) < negligible) series.pop_back();

  const Wire twice = (x - low) * (4 / (high - low)) - 2;
  Wire next = x.like(0);
  Wire sum = x.like(static_cast<double>(series.back()));
  for (size_t k = series.size() - 1; --k > 0;)
    next = std::exchange(sum, twice * sum - next + static_cast<double>(series[k]));
  return twice * sum * 0.5 - next + static_cast<double>(series[0] / 2);
}

// In these two, after Kahan, the rounding of `u` cancels in the quotient.
Wire log1p(const Wire& x) {
  const Wire u = x + 1;
  const Wire corrected = log(u) * (x / (u - 1));
  return where(equal(u, 1) | equal(u, infinity), x, corrected);
}

Wire expm1(const Wire& x) {
  const Wire u = exp(x);
  const Wire corrected = (u - 1) * (x / log(u));
  const Wire small = where(equal(u, 1), x, corrected);
  return where(abs(x) < 1, small, u - 1);
}

/// ONNX Runtime's `Tanh` loses the digits of the smallest numbers, which are their own tangents.
Wire tanh(const Wire& x) {
  const Wire result = node("Tanh", {x});
  return x.dtype == f32 ? where(abs(x) < 0x1p-100, x, result) : result;
}

/// Exact for the powers of the base.
Wire logarithm(const Wire& x, double base) {
  const Wire y = log(x) / std::log(base);
  const Wire whole = round(y);
  return where(equal(node("Pow", {x.like(base), whole}), x), whole, y);
}

Wire erfc(const Wire& x) {
  constexpr double underflow = 28;
  const Wire size = node("Min", {abs(x), x.like(underflow)});
  const Wire t = 2 / (size + 2);
  const Wire scaled = t * approximate(t, 2 / (underflow + 2), 1, [](long double at) {
                        const long double z = 2 / at - 2;
                        return std::erfc(z) * std::exp(z * z) / at;
                      });
  const Wire tail = exp(-(size * size)) * scaled;
  return where(x < 0, 2 - tail, tail);
}

Wire erf(const Wire& x) {
  if (x.dtype == f32) return node("Erf", {x});
  const Wire near_zero =
      x * approximate(x * x, 0, 1, [](long double square) { return std::erf(std::sqrt(square)) / std::sqrt(square); });
  const Wire elsewhere = 1 - erfc(x);
  return where(abs(x) < 1, near_zero, elsewhere);
}

/// For 0.5 and more. Stirling's formula needs a large argument, so a small one first climbs by Γ(x + 1) = x Γ(x).
Wire lgamma_of_positive(const Wire& x) {
  constexpr int climb = 6;
  Wire product = x;
  for (int step = 1; step < climb; ++step) product = product * (x + step);
  const Wire is_small = x < climb;
  const Wire z = where(is_small, x + climb, x);
  const Wire rest = approximate(1 / z, 0, 1.0 / climb, [](long double inverse) {
    // The terms of Stirling's series, B(2k) / (2k (2k - 1)).
    constexpr std::array terms{1.0L / 12,        -1.0L / 360, 1.0L / 1260,       -1.0L / 1680,     1.0L / 1188,
                               -691.0L / 360360, 1.0L / 156,  -3617.0L / 122400, 43867.0L / 244188};
    long double sum = 0;
    for (const long double term : std::views::reverse(terms)) sum = sum * inverse * inverse + term;
    return sum * inverse;
  });
  const Wire large = (z - 0.5) * (log(z) - 1) + (rest + (std::log(2 * pi) - 1) / 2);
  const Wire result = where(is_small, large - log(product), large);
  return where(equal(x, 1) | equal(x, 2), x.like(0), result);
}

Wire lgamma(const Wire& x) {
  const Wire is_reflected = x < 0.5;
  const Wire positive = lgamma_of_positive(where(is_reflected, 1 - x, x));
  const Wire reflected = std::log(pi) - log(abs(node("Sin", {(x - round(x)) * pi}))) - positive;
  const Wire result = where(is_reflected, reflected, positive);
  const Wire is_pole = is_reflected & equal(x, round(x));
  return where(is_pole | equal(x, infinity), x.like(infinity), result);
}

/// For [0, 1].
Wire atan(const Wire& x) {
  if (x.dtype == f32) return node("Atan", {x});
  return x *
         approximate(x * x, 0, 1, [](long double square) { return std::atan(std::sqrt(square)) / std::sqrt(square); });
}

Wire atan2(const Wire& y, const Wire& x) {
  const Wires sizes{abs(y), abs(x)};
  const Wire is_steep = sizes[1] < sizes[0];
  const Wire smaller = where(is_steep, sizes[1], sizes[0]);
  const Wire ratio = smaller / where(is_steep, sizes[0], sizes[1]);
  const Wire tie = cast(0 < sizes[0], x.dtype);  // for two zeros or two infinities
  Wire angle = atan(where(equal(sizes[0], sizes[1]), tie, ratio));
  angle = where(is_steep, pi / 2 - angle, angle);
  angle = where(has_sign_bit(x), pi - angle, angle);
  return angle * unit_with_sign_of(y);
}

Wire logaddexp(const Wire& a, const Wire& b) {
  const Wire distance = where(equal(a, b), a.like(0), abs(a - b));
  return node("Max", {a, b}) + log1p(exp(-distance));
}

}  // namespace

Wire compose_function(Op op, const Wires& operands) {
  const Wire& x = operands.front();
  switch (op) {
    case Op::trunc: return where(0 < x, node("Floor", {x}), node("Ceil", {x}));
    case Op::tanh: return tanh(x);
    case Op::expm1: return expm1(x);
    case Op::log1p: return log1p(x);
    case Op::log2: return logarithm(x, 2);
    case Op::log10: return logarithm(x, 10);
    case Op::sigmoid: return 1 / (1 + exp(-x));  // ONNX Runtime's `Sigmoid` has no relative precision far below 0
    case Op::erf: return erf(x);
    case Op::erfc: return cast(erfc(cast(x, f64)), x.dtype);
    case Op::lgamma: return cast(lgamma(cast(x, f64)), x.dtype);
    case Op::atan2: return atan2(x, operands[1]);
    case Op::copysign: return abs(x) * unit_with_sign_of(operands[1]);
    case Op::logaddexp: return logaddexp(x, operands[1]);
    default: support::internal_error(fmt::format("{} has no form in ONNX", describe(op).name));
  }
}

}  // namespace braze::exporter
