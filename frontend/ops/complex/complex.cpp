#include <numbers>

#include "frontend/ops/common/views.hpp"
#include "frontend/ops/complex/parts.hpp"
#include "frontend/tracing/doubtful_copies.hpp"
#include "frontend/tracing/own_derivative.hpp"

namespace braze {

using namespace frontend;

namespace {

void require_complex(const Tensor& x) {
  if (!is_complex(x.dtype())) reject("needs a complex tensor, and got {}", to_string(x.dtype()));
}

void require_parts(DType dtype) {
  if (!admits(ir::DTypes::real, dtype)) reject("the parts must be f32 or f64, and are {}", to_string(dtype));
}

Tensor of_two_reals(const Tensor& a, const Tensor& b, Parts (*formula)(const Tensor&, const Tensor&)) {
  if (!is_weak(a) && !is_weak(b)) require_dtype(b, "second operand", a.dtype());
  const bool are_numbers = is_weak(a) && is_weak(b);
  const Promoted in({a, b}, are_numbers ? real_result_type({a, b}) : result_type({a, b}));
  require_parts(in.dtype());
  Tensor made = from_parts(formula(in[0], in[1]));
  return are_numbers ? weaken(std::move(made)) : made;
}

}  // namespace

Tensor complex(const Tensor& real, const Tensor& imag) {
  BRAZE_OPERATOR(complex, real, imag);
  return of_two_reals(real, imag, [](const Tensor& re, const Tensor& im) { return Parts{re, im}; });
}

Tensor polar(const Tensor& abs, const Tensor& angle) {
  BRAZE_OPERATOR(polar, abs, angle);
  return of_two_reals(abs, angle, [](const Tensor& r, const Tensor& phi) { return Parts{r * cos(phi), r * sin(phi)}; });
}

Tensor real(const Tensor& x) {
  BRAZE_DIRECT_OPERATOR(real, x);
  return is_complex(x.dtype()) ? select(reinterpreted(x), -1, 0) : x;
}

Tensor imag(const Tensor& x) {
  BRAZE_DIRECT_OPERATOR(imag, x);
  require_complex(x);
  return select(reinterpreted(x), -1, 1);
}

Tensor view_as_real(const Tensor& x) {
  BRAZE_DIRECT_OPERATOR(view_as_real, x);
  require_complex(x);
  return reinterpreted(x);
}

Tensor view_as_complex(const Tensor& x) {
  BRAZE_DIRECT_OPERATOR(view_as_complex, x);
  require_parts(x.dtype());
  if (x.dim() == 0 || x.size(-1) != 2) reject("the last size must be 2, and the shape is {}", show(x.shape()));
  before_reading_strides(x);
  const auto [sizes, strides, offset] = layout_of(x);
  bool are_pairs = strides[-1] == 1 && offset % 2 == 0;
  for (int64_t d = 0; d + 1 < x.dim(); ++d) are_pairs = are_pairs && (strides[d] % 2 == 0 || sizes[d] == 1);
  if (!are_pairs && x.numel() != 0)
    reject("with the strides {}, the pairs do not lie as complex numbers do. Pass a clone.", show(strides));
  return reinterpreted(conform(x, spliced(sizes, x.dim() - 1, x.dim(), {2})));
}

Tensor conj(const Tensor& x) {
  if (!is_complex(x.dtype())) return x;
  BRAZE_OPERATOR(conj, x);
  const auto [re, im] = parts_of(x);
  return Promoted{x}.finish(from_parts({re, -im}));
}

Tensor adjoint(const Tensor& x) {
  BRAZE_DIRECT_OPERATOR(adjoint, x);
  require_rank(x, "tensor", 2);
  return transpose(conj(x), -2, -1);
}

Tensor angle(const Tensor& x) {
  BRAZE_OPERATOR(angle, x);
  auto formula = [](const Tensor& v) {
    if (!is_complex(v.dtype())) return where(isnan(v), detach(v), cast(v < 0, v.dtype()) * std::numbers::pi);
    const auto [re, im] = parts_of(v);
    return atan2(im, re);
  };
  return inexact_formula(formula, x);
}

Tensor sgn(const Tensor& x) {
  BRAZE_OPERATOR(sgn, x);
  if (!is_complex(x.dtype())) return sign(x);
  const auto [re, im] = parts_of(x);
  const Tensor length = where(x == 0, 1, abs(x));
  return Promoted{x}.finish(where(x == 0, 0, from_parts({re / length, im / length})));
}

Tensor vdot(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(vdot, a, b);
  return dot(conj(a), b);
}

}  // namespace braze
