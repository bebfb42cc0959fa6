// The elementary functions of a complex tensor, with C's branch cuts, on which the sign of a zero picks the side.
#pragma once
#include "braze/tensor.hpp"

namespace braze::frontend {

Tensor complex_abs(const Tensor& z);
Tensor complex_div(const Tensor& a, const Tensor& b);
Tensor complex_pow(const Tensor& base, const Tensor& exponent);
Tensor complex_sqrt(const Tensor& z);
Tensor complex_exp(const Tensor& z);
Tensor complex_expm1(const Tensor& z);
Tensor complex_log(const Tensor& z);
Tensor complex_log1p(const Tensor& z);
Tensor complex_sin(const Tensor& z);
Tensor complex_cos(const Tensor& z);
Tensor complex_tan(const Tensor& z);
Tensor complex_sinh(const Tensor& z);
Tensor complex_cosh(const Tensor& z);
Tensor complex_tanh(const Tensor& z);
Tensor complex_asin(const Tensor& z);
Tensor complex_acos(const Tensor& z);
Tensor complex_atan(const Tensor& z);
Tensor complex_asinh(const Tensor& z);
Tensor complex_acosh(const Tensor& z);
Tensor complex_atanh(const Tensor& z);

}  // namespace braze::frontend
