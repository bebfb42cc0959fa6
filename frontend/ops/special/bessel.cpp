// Each has one series near 0, and one for its asymptotic form.
#include "frontend/ops/special/formulas.hpp"
#include "frontend/ops/special/series.hpp"

namespace braze {

using namespace frontend;
using std::numbers::inv_pi, std::numbers::inv_sqrtpi;

namespace {

/// Hankel's form of J and Y, past 8. The phase is turned by sums, since subtracting from a large `x` would round.
std::pair<Tensor, Tensor> far_waves(int order, const Tensor& x, DType precision) {
  const Tensor t = square(8 / x), sum = sin(x) + cos(x), difference = sin(x) - cos(x);
  const Tensor p = (order == 0 ? series::p0 : series::p1)(t, precision);
  const Tensor q = (order == 0 ? series::q0 : series::q1)(t, precision) / x;
  const Tensor cosine = order == 0 ? sum : difference, sine = order == 0 ? difference : -sum;
  const Tensor size = inv_sqrtpi * rsqrt(x);
  return {size * (p * cosine - q * sine), size * (p * sine + q * cosine)};
}

template <int order>
Tensor first_kind(const Tensor& x, DType precision) {
  const Tensor near = (order == 0 ? series::j0_near : series::j1_near)(square(x), precision);
  const Tensor far = far_waves(order, abs(x), precision).first;
  return order == 0 ? where(abs(x) <= 8, near, far) : where(abs(x) <= 8, near * x, far * sign(x));
}

template <int order>
Tensor second_kind(const Tensor& x, DType precision) {
  const Tensor t = square(x);
  const Tensor near =
      order == 0
          ? series::y0_near(t, precision) + 2 * inv_pi * log(x) * series::j0_near(t, precision)
          : x * (series::y1_near(t, precision) + 2 * inv_pi * log(x) * series::j1_near(t, precision)) - 2 * inv_pi / x;
  return where(x == 0, -infinity, where(x <= 8, near, far_waves(order, x, precision).second));
}

template <int order>
Tensor scaled_i(const Tensor& x, DType precision) {
  const Tensor a = abs(x);
  const Tensor near = (order == 0 ? series::i0_near : series::i1_near)(a, precision);
  const Tensor far = (order == 0 ? series::i0_far : series::i1_far)(1 / a, precision) * rsqrt(a);
  const Tensor size = where(a <= 8, order == 0 ? near : near * a, far);
  return order == 0 ? size : where(x < 0, -size, size);
}

template <int order>
Tensor modified_i(const Tensor& x, DType precision) {
  const Tensor root = exp(abs(x) / 2);  // exp(x) overflows before the result does
  return scaled_i<order>(x, precision) * root * root;
}

template <int order, bool is_scaled>
Tensor modified_k(const Tensor& x, DType precision) {
  const Tensor t = square(x), logarithmic = log(x / 2) * modified_i<order>(x, precision);
  const Tensor near =
      order == 0 ? series::k0_near(t, precision) - logarithmic : series::k1_near(t, precision) / x + logarithmic;
  const Tensor far = (order == 0 ? series::k0_far : series::k1_far)(1 / x, precision) * rsqrt(x);
  return where(x == 0, infinity, is_scaled ? where(x <= 2, near * exp(x), far) : where(x <= 2, near, far * exp(-x)));
}

/// `y / x` for an odd function that starts as `x / 2 + third * x^3`. The series has the right derivatives at 0.
Tensor over_x(const Tensor& y, const Tensor& x, double third) {
  return where(x == 0, 0.5 + third * square(x), y / where(x == 0, 1, x));
}

}  // namespace

Tensor special::bessel_j0(const Tensor& x) {
  BRAZE_OPERATOR(special::bessel_j0, x);
  return special_function(x, first_kind<0>, [](const Tensor& v, const Tensor&) { return -bessel_j1(v); });
}

Tensor special::bessel_j1(const Tensor& x) {
  BRAZE_OPERATOR(special::bessel_j1, x);
  return special_function(x, first_kind<1>,
                          [](const Tensor& v, const Tensor& y) { return bessel_j0(v) - over_x(y, v, -1.0 / 16); });
}

Tensor special::bessel_y0(const Tensor& x) {
  BRAZE_OPERATOR(special::bessel_y0, x);
  return special_function(x, second_kind<0>, [](const Tensor& v, const Tensor&) { return -bessel_y1(v); });
}

Tensor special::bessel_y1(const Tensor& x) {
  BRAZE_OPERATOR(special::bessel_y1, x);
  return special_function(x, second_kind<1>, [](const Tensor& v, const Tensor& y) { return bessel_y0(v) - y / v; });
}

Tensor special::spherical_bessel_j0(const Tensor& x) {
  BRAZE_OPERATOR(special::spherical_bessel_j0, x);
  return real_formula(
      [](const Tensor& v) {
        const Tensor angle = where((v == 0) | isinf(v), 1, v);
        return where(isinf(v), 0, where(v == 0, 1 - square(where(v == 0, v, 0)) / 6, sin(angle) / angle));
      },
      x);
}

Tensor special::i0(const Tensor& x) {
  BRAZE_OPERATOR(special::i0, x);
  return special_function(x, modified_i<0>, [](const Tensor& v, const Tensor&) { return i1(v); });
}

Tensor special::i1(const Tensor& x) {
  BRAZE_OPERATOR(special::i1, x);
  return special_function(x, modified_i<1>,
                          [](const Tensor& v, const Tensor& y) { return i0(v) - over_x(y, v, 1.0 / 16); });
}

Tensor special::modified_bessel_i0(const Tensor& x) { return i0(x); }

Tensor special::modified_bessel_i1(const Tensor& x) { return i1(x); }

Tensor special::i0e(const Tensor& x) {
  BRAZE_OPERATOR(special::i0e, x);
  return special_function(x, scaled_i<0>, [](const Tensor& v, const Tensor& y) { return i1e(v) - sign(v) * y; });
}

Tensor special::i1e(const Tensor& x) {
  BRAZE_OPERATOR(special::i1e, x);
  return special_function(x, scaled_i<1>,
                          [](const Tensor& v, const Tensor& y) { return i0e(v) - sign(v) * y - over_x(y, v, 0); });
}

Tensor special::modified_bessel_k0(const Tensor& x) {
  BRAZE_OPERATOR(special::modified_bessel_k0, x);
  return special_function(x, modified_k<0, false>,
                          [](const Tensor& v, const Tensor&) { return -modified_bessel_k1(v); });
}

Tensor special::modified_bessel_k1(const Tensor& x) {
  BRAZE_OPERATOR(special::modified_bessel_k1, x);
  return special_function(x, modified_k<1, false>,
                          [](const Tensor& v, const Tensor& y) { return -modified_bessel_k0(v) - y / v; });
}

Tensor special::scaled_modified_bessel_k0(const Tensor& x) {
  BRAZE_OPERATOR(special::scaled_modified_bessel_k0, x);
  return special_function(x, modified_k<0, true>,
                          [](const Tensor& v, const Tensor& y) { return y - scaled_modified_bessel_k1(v); });
}

Tensor special::scaled_modified_bessel_k1(const Tensor& x) {
  BRAZE_OPERATOR(special::scaled_modified_bessel_k1, x);
  return special_function(x, modified_k<1, true>,
                          [](const Tensor& v, const Tensor& y) { return y - scaled_modified_bessel_k0(v) - y / v; });
}

/// Its derivatives are those of the series. So each branch is kept within its range, where they are finite.
Tensor special::airy_ai(const Tensor& x) {
  BRAZE_OPERATOR(special::airy_ai, x);
  auto formula = [](const Tensor& narrow) {
    const Tensor v = narrow.to(f64), is_low = v<series::airy_near.low, is_high = v> series::airy_near.high;
    const Tensor a = where(is_low | is_high, abs(v), 8), z = a * sqrt(a) * 2 / 3, size = rsqrt(sqrt(a));
    const Tensor phase = where(is_low, z, 8), t = square(8 / phase);
    const Tensor wave =
        series::airy_p(t, f64) * (sin(phase) + cos(phase)) - series::airy_q(t, f64) / phase * (sin(phase) - cos(phase));
    const Tensor far =
        where(is_low, wave * (inv_sqrtpi / std::numbers::sqrt2), series::airy_decay(1 / z, f64) * exp(-z)) * size;
    const Tensor result = where(is_low | is_high, far, series::airy_near(where(is_low | is_high, 0, v), f64));
    return where(isinf(v), not_a_number, result).to(narrow.dtype());
  };
  return real_formula(formula, x);
}

}  // namespace braze
