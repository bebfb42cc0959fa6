// The relatives of the gamma function.
#include "braze/control.hpp"
#include "frontend/ops/special/formulas.hpp"

namespace braze {

using namespace frontend;

namespace {

/// Euler and Maclaurin's sum, for a positive `q`. With these numbers of terms its error is below 1e-16 for any `s`.
Tensor zeta_of_positive(const Tensor& s, const Tensor& q) {
  constexpr int summed = 10;
  // Bernoulli's numbers, from B2 on.
  constexpr std::array bernoulli{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                 5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
  const Tensor a = q + summed, last = pow(a, -s);
  const Tensor bounded = where(last == 0, 2, s);  // so that 0 meets no infinity
  Tensor tail = a / (bounded - 1) + 0.5, term = bounded / a / 2;
  for (int k = 0; k < std::ssize(bernoulli); ++k) {
    tail = tail + term * bernoulli[k];
    term = term * ((bounded + (2 * k + 1)) / a) * ((bounded + (2 * k + 2)) / a) / ((2 * k + 3) * (2 * k + 4));
  }
  Tensor total = where(isinf(a), 0, last * tail);
  for (int k = summed; k-- > 0;) total = total + pow(q + k, -s);
  return total;
}

/// For a negative `q`, the terms below 0 are a difference of two sums.
Tensor hurwitz(const Tensor& s, const Tensor& q) {
  const Tensor is_whole = q == floor(q), is_negative = (q < 0) & ~is_whole, is_pole = (q <= 0) & is_whole;
  const Tensor above = where(is_negative, q - floor(q), where(is_pole, 1, q));
  const Tensor below =
      zeta_of_positive(s, where(is_negative, 1 - above, 1)) - zeta_of_positive(s, where(is_negative, 1 - q, 1));
  const Tensor sum = zeta_of_positive(s, above) + where(is_negative, where(remainder(s, 2) == 0, below, -below), 0);
  const Tensor regular = where(is_pole, infinity, where(is_negative & (s != floor(s)), not_a_number, sum));
  return where(s == 1, infinity, where(s < 1, not_a_number, regular));
}

// From here on, two terms of Temme's expansion are exact to 1e-12. Below, the loops take up to 1,300 trips.
constexpr double large_shape = 2e4;

/// The upper function of a large shape, or with `side` -1 the lower one.
Tensor temme(const Tensor& a, const Tensor& x, int side) {
  const Tensor excess = (x - a) / a, is_near = abs(excess) < 0.01;
  Tensor near = 0;  // of (excess - log1p(excess)) / excess^2, which would cancel
  for (int k = 10; k >= 2; --k) near = 1.0 / k - excess * near;
  const Tensor eta = where(is_near, excess * sqrt(2 * near), copysign(sqrt(2 * (excess - log1p(excess))), excess));
  const Tensor first = where(is_near, -1.0 / 3 + eta * (1.0 / 12 + eta * (-2.0 / 135 + eta * (1.0 / 864 + eta / 2835))),
                             1 / excess - 1 / eta);
  const Tensor second = where(is_near, -1.0 / 540 + eta * (-1.0 / 288 + eta / 378),
                              pow(eta, -3) - pow(excess, -3) - pow(excess, -2) - 1 / (12 * excess));
  return erfc(side * eta * sqrt(a / 2)) / 2 +
         side * exp(-a * square(eta) / 2) * rsqrt(2 * std::numbers::pi * a) * (first + second / a);
}

/// One loop sums the lower function's series up to `a + 1`, and beyond that runs Lentz's method on the upper one's
/// fraction.
Tensor by_iteration(const Tensor& a, const Tensor& x, bool is_upper) {
  const Tensor is_series = x < a + 1;
  auto goes_on = [](const Tensor& /*k*/, const Tensor& is_open, const auto&...) { return any(is_open); };
  auto step = [&](const Tensor& k, const Tensor& is_open, const Tensor& total, const Tensor& c, const Tensor& d) {
    const Tensor numerator = k * (a - k), denominator = x - a + 2 * k + 1;
    const Tensor next_c = where(is_series, c * x / (a + k), denominator + numerator / c),
                 next_d = 1 / (denominator + numerator * d);
    const Tensor next = where(is_series, total + next_c, total * (next_c * next_d));
    return std::tuple(k + 1, is_open & (abs(next - total) > 0x1p-51 * next), where(is_open, next, total), next_c,
                      next_d);
  };
  const Tensor d = 1 / (x - a + 1), start = where(is_series, 1 / a, d);
  const auto last = while_loop(
      goes_on, step, std::tuple(ones({}, {f64}), ones_like(a, {boolean}), start, where(is_series, start, infinity), d));
  const Tensor part = std::get<2>(last) * exp(a * log(x) - x - lgamma(a));
  return where(is_series == is_upper, 1 - part, part);
}

Tensor incomplete_gamma(const Tensor& a, const Tensor& x, bool is_upper) {
  auto value = [is_upper](const Tensor& shape, const Tensor& end) {
    const Tensor is_inside = (shape > 0) & (end > 0) & isfinite(shape) & isfinite(end),
                 iterates = is_inside & (shape < large_shape);
    const Tensor inside = where(iterates, by_iteration(where(iterates, shape, 1), where(iterates, end, 1), is_upper),
                                temme(shape, end, is_upper ? 1 : -1));
    const Tensor at_edge =
        where((shape >= 0) & (end >= 0) & (shape != end), ((end > shape) != is_upper).to(f64), not_a_number);
    return where(is_inside, inside, at_edge);
  };
  return with_derivative(
      value(detach(a), detach(x)), {a, x}, [is_upper](const Tensor& g, const Tensors& in, const Tensor&) {
        const Tensor &shape = in[0], &end = in[1], h = detach(minimum(shape, sqrt(shape))) / 512;
        auto across = [&](int k) {
          return incomplete_gamma(shape + k * h, end, is_upper) - incomplete_gamma(shape - k * h, end, is_upper);
        };
        const Tensor density = exp(xlogy(shape - 1, end) - end - lgamma(shape));
        return Tensors{g * (8 * across(1) - across(2)) / (12 * h), g * (is_upper ? -density : density)};
      });
}

template <class Formula>
Tensor in_f64(const Formula& formula, const Tensor& a, const Tensor& b) {
  return real_formula([&](const Tensor& x, const Tensor& y) { return formula(x.to(f64), y.to(f64)).to(x.dtype()); }, a,
                      b);
}

}  // namespace

Tensor special::gammaln(const Tensor& x) { return lgamma(x); }

Tensor special::psi(const Tensor& x) { return digamma(x); }

Tensor special::multigammaln(const Tensor& x, int64_t p) {
  BRAZE_OPERATOR(special::multigammaln, x, p);
  if (p < 1) reject("p must be positive, and is {}", p);
  reject_boolean(x.dtype());
  const double constant = static_cast<double>(p) * static_cast<double>(p - 1) / 4 * std::log(std::numbers::pi);
  return real_formula(
      [&](const Tensor& v) { return sum(lgamma(unsqueeze(v, -1) - arange(p, {v.dtype()}) / 2), -1) + constant; }, x);
}

Tensor special::polygamma(int64_t n, const Tensor& x) {
  BRAZE_OPERATOR(special::polygamma, n, x);
  if (n < 0) reject("n must not be negative, and is {}", n);
  if (n == 0) return digamma(x);
  const auto order = static_cast<double>(n + 1);
  auto formula = [&](const Tensor& v, DType) {
    return hurwitz(full({}, order, {f64}), v) * (n % 2 == 0 ? -1 : 1) * std::tgamma(order);
  };
  return special_function(x, formula, [n](const Tensor& v, const Tensor&) { return polygamma(n + 1, v); });
}

Tensor special::zeta(const Tensor& x, const Tensor& q) {
  BRAZE_OPERATOR(special::zeta, x, q);
  return in_f64(hurwitz, x, q);
}

Tensor special::gammainc(const Tensor& a, const Tensor& x) {
  BRAZE_OPERATOR(special::gammainc, a, x);
  return in_f64([](const Tensor& shape, const Tensor& end) { return incomplete_gamma(shape, end, false); }, a, x);
}

Tensor special::gammaincc(const Tensor& a, const Tensor& x) {
  BRAZE_OPERATOR(special::gammaincc, a, x);
  return in_f64([](const Tensor& shape, const Tensor& end) { return incomplete_gamma(shape, end, true); }, a, x);
}

}  // namespace braze
