// Orthogonal polynomials, by their recurrences.
#include "braze/control.hpp"
#include "frontend/ops/special/formulas.hpp"

namespace braze {

using namespace frontend;

namespace {

/// p[k + 1] = (slope * x + offset) * p[k] - before * p[k - 1], from p[0] = 1 and p[-1] = 0.
struct Recurrence {
  Tensor slope, offset, before;
};
using Family = Recurrence (*)(const Tensor& k);

/// The four kinds differ only in p[1].
template <int first_slope, int first_offset>
Recurrence chebyshev(const Tensor& k) {
  return {where(k == 0, first_slope, 2), where(k == 0, first_offset, 0), 1};
}
Recurrence hermite(const Tensor& k) { return {2, 0, 2 * k}; }
Recurrence probabilists_hermite(const Tensor& k) { return {1, 0, k}; }
Recurrence laguerre(const Tensor& k) { return {-1 / (k + 1), (2 * k + 1) / (k + 1), k / (k + 1)}; }
Recurrence legendre(const Tensor& k) { return {(2 * k + 1) / (k + 1), 0, k / (k + 1)}; }

/// The derivative of that order. The loop carries all lower ones, and ends early where the values have overflowed.
Tensor derivative(Family family, const Tensor& x, const Tensor& degree, int order) {
  const Tensor point = detach(x);
  auto goes_on = [&](const Tensor& k, const Tensors& now, const Tensors&) {
    return any((k < degree) & ~isnan(now[order]));
  };
  auto step = [&](const Tensor& k, const Tensors& now, const Tensors& last) {
    const auto [slope, offset, before] = family(k);
    Tensors next;
    for (int m = 0; m <= order; ++m) {
      const Tensor own = (slope * point + offset) * now[m] - before * last[m];
      next.push_back(where(k < degree, m == 0 ? own : own + m * slope * now[m - 1], now[m]));
    }
    return std::tuple(k + 1, next, now);
  };
  const Tensors none(order + 1, zeros_like(point));
  Tensors first = none;
  first[0] = (degree >= 0).to(f64);
  const Tensor value = std::get<1>(while_loop(goes_on, step, std::tuple(zeros({}, {f64}), first, none)))[order];
  return with_derivative(value, {x, degree}, [=](const Tensor& g, const Tensors& in, const Tensor&) {
    return Tensors{g * derivative(family, in[0], detach(in[1]), order + 1)};
  });
}

Tensor polynomial(Family family, const Tensor& x, const Tensor& n, bool is_shifted = false) {
  auto formula = [&](const Tensor& v, const Tensor& count) {
    const Tensor wide = v.to(f64), degree = where(isfinite(count), trunc(detach(count)), -1).to(f64);
    return derivative(family, is_shifted ? 2 * wide - 1 : wide, degree, 0).to(v.dtype());
  };
  return real_formula(formula, x, n);
}

}  // namespace

Tensor special::chebyshev_polynomial_t(const Tensor& x, const Tensor& n) {
  BRAZE_OPERATOR(special::chebyshev_polynomial_t, x, n);
  return polynomial(chebyshev<1, 0>, x, n);
}

Tensor special::chebyshev_polynomial_u(const Tensor& x, const Tensor& n) {
  BRAZE_OPERATOR(special::chebyshev_polynomial_u, x, n);
  return polynomial(chebyshev<2, 0>, x, n);
}

Tensor special::chebyshev_polynomial_v(const Tensor& x, const Tensor& n) {
  BRAZE_OPERATOR(special::chebyshev_polynomial_v, x, n);
  return polynomial(chebyshev<2, -1>, x, n);
}

Tensor special::chebyshev_polynomial_w(const Tensor& x, const Tensor& n) {
  BRAZE_OPERATOR(special::chebyshev_polynomial_w, x, n);
  return polynomial(chebyshev<2, 1>, x, n);
}

Tensor special::shifted_chebyshev_polynomial_t(const Tensor& x, const Tensor& n) {
  BRAZE_OPERATOR(special::shifted_chebyshev_polynomial_t, x, n);
  return polynomial(chebyshev<1, 0>, x, n, true);
}

Tensor special::shifted_chebyshev_polynomial_u(const Tensor& x, const Tensor& n) {
  BRAZE_OPERATOR(special::shifted_chebyshev_polynomial_u, x, n);
  return polynomial(chebyshev<2, 0>, x, n, true);
}

Tensor special::shifted_chebyshev_polynomial_v(const Tensor& x, const Tensor& n) {
  BRAZE_OPERATOR(special::shifted_chebyshev_polynomial_v, x, n);
  return polynomial(chebyshev<2, -1>, x, n, true);
}

Tensor special::shifted_chebyshev_polynomial_w(const Tensor& x, const Tensor& n) {
  BRAZE_OPERATOR(special::shifted_chebyshev_polynomial_w, x, n);
  return polynomial(chebyshev<2, 1>, x, n, true);
}

Tensor special::hermite_polynomial_h(const Tensor& x, const Tensor& n) {
  BRAZE_OPERATOR(special::hermite_polynomial_h, x, n);
  return polynomial(hermite, x, n);
}

Tensor special::hermite_polynomial_he(const Tensor& x, const Tensor& n) {
  BRAZE_OPERATOR(special::hermite_polynomial_he, x, n);
  return polynomial(probabilists_hermite, x, n);
}

Tensor special::laguerre_polynomial_l(const Tensor& x, const Tensor& n) {
  BRAZE_OPERATOR(special::laguerre_polynomial_l, x, n);
  return polynomial(laguerre, x, n);
}

Tensor special::legendre_polynomial_p(const Tensor& x, const Tensor& n) {
  BRAZE_OPERATOR(special::legendre_polynomial_p, x, n);
  return polynomial(legendre, x, n);
}

}  // namespace braze
