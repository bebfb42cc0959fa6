// The normal distribution, and entropies.
#include "frontend/ops/special/formulas.hpp"
#include "frontend/ops/special/series.hpp"

namespace braze {

using namespace frontend;
using std::numbers::inv_sqrtpi, std::numbers::sqrt2;

namespace {

Tensor erfcx_of_positive(const Tensor& x, DType precision) {
  const Tensor t = 4 / (4 + x);
  return t * series::erfcx(t, precision);
}

Tensor density(const Tensor& x) { return exp(-square(x) / 2) * (inv_sqrtpi / sqrt2); }

}  // namespace

Tensor special::expit(const Tensor& x) { return sigmoid(x); }

Tensor special::entr(const Tensor& x) {
  BRAZE_OPERATOR(special::entr, x);
  auto formula = [](const Tensor& v) {
    return with_slope(where(v < 0, -infinity, where(v == 0, 0, -v * log(v))), v,
                      [](const Tensor& p, const Tensor&) { return -1 - log(p); });
  };
  return real_formula(formula, x);
}

Tensor special::xlog1py(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(special::xlog1py, a, b);
  auto formula = [](const Tensor& x, const Tensor& y) {
    return with_derivative(
        where((x == 0) & ~isnan(y), 0, x * log1p(y)), {x, y}, [](const Tensor& g, const Tensors& in, const Tensor&) {
          return Tensors{g * log1p(where((in[0] == 0) & (in[1] <= -1), 0, in[1])), g * (in[0] / (1 + in[1]))};
        });
  };
  return real_formula(formula, a, b);
}

Tensor special::erfcx(const Tensor& x) {
  BRAZE_OPERATOR(special::erfcx, x);
  auto formula = [](const Tensor& v, DType precision) {
    const Tensor tail = erfcx_of_positive(abs(v), precision);
    return where(v < 0, 2 * exp(square(v)) - tail, tail);
  };
  return special_function(x, formula, [](const Tensor& v, const Tensor&) { return 2 * (v * erfcx(v) - inv_sqrtpi); });
}

Tensor special::ndtr(const Tensor& x) {
  BRAZE_OPERATOR(special::ndtr, x);
  auto formula = [](const Tensor& v, DType precision) {
    const Tensor tail = erfcx_of_positive(abs(v) / sqrt2, precision) * exp(-square(v) / 2) / 2;
    return where(v < 0, tail, 1 - tail);
  };
  return special_function(x, formula, [](const Tensor& v, const Tensor&) { return density(v); });
}

Tensor special::log_ndtr(const Tensor& x) {
  BRAZE_OPERATOR(special::log_ndtr, x);
  auto formula = [](const Tensor& v, DType precision) {
    const Tensor scaled = erfcx_of_positive(abs(v) / sqrt2, precision) / 2, exponent = -square(v) / 2;
    return where(v < 0, log(scaled) + exponent, log1p(-scaled * exp(exponent)));
  };
  return special_function(x, formula, [](const Tensor& v, const Tensor&) {
    const Tensor below = where(v < 0, v, 0), above = where(v < 0, 0, v);
    return where(v < 0, sqrt2 * inv_sqrtpi / erfcx(-below / sqrt2), density(above) / ndtr(above));
  });
}

Tensor special::ndtri(const Tensor& p) {
  BRAZE_OPERATOR(special::ndtri, p);
  auto formula = [](const Tensor& v, DType precision) {
    const Tensor nearer = minimum(v, 1 - v), depth = sqrt(-2 * log(nearer));
    const Tensor tail = where(nearer == 0, infinity, -depth * series::normal_tail(log(depth), precision));
    return where(nearer >= 0.25, sqrt2 * erfinv(2 * v - 1), copysign(tail, v - 0.5));
  };
  return special_function(p, formula, [](const Tensor&, const Tensor& y) { return 1 / density(y); });
}

}  // namespace braze
