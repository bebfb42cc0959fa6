// Special functions, as `torch.special`. They give `f32` for integers and booleans. Unlike PyTorch, all have gradients.
#pragma once
#include "braze/ops/activation.hpp"
#include "braze/ops/elementwise.hpp"
#include "braze/ops/math.hpp"
#include "braze/ops/reduction.hpp"

#pragma GCC visibility push(default)
namespace braze {
namespace special {

using braze::digamma;
using braze::erf;
using braze::erfc;
using braze::erfinv;
using braze::exp2;
using braze::expm1;
using braze::log1p;
using braze::log_softmax;
using braze::logit;
using braze::logsumexp;
using braze::round;
using braze::sinc;
using braze::softmax;
using braze::xlogy;

Tensor expit(const Tensor& x);
/// `-x * log(x)`.
Tensor entr(const Tensor& x);
/// `a * log1p(b)`, and 0 where `a` is 0.
Tensor xlog1py(const Tensor& a, const Tensor& b);

/// `exp(x * x) * erfc(x)`.
Tensor erfcx(const Tensor& x);
/// The normal distribution's cumulative function, its logarithm, and its inverse.
Tensor ndtr(const Tensor& x);
Tensor log_ndtr(const Tensor& x);
Tensor ndtri(const Tensor& p);

Tensor gammaln(const Tensor& x);
Tensor multigammaln(const Tensor& x, int64_t p);
Tensor psi(const Tensor& x);
/// Unlike PyTorch, it is infinite at each pole.
Tensor polygamma(int64_t n, const Tensor& x);
/// Hurwitz's: the sum of `pow(q + k, -x)`.
Tensor zeta(const Tensor& x, const Tensor& q);
/// The regularized incomplete gamma functions, lower and upper. The gradient of `a` is a difference quotient in `f64`.
Tensor gammainc(const Tensor& a, const Tensor& x);
Tensor gammaincc(const Tensor& a, const Tensor& x);

Tensor bessel_j0(const Tensor& x);
Tensor bessel_j1(const Tensor& x);
Tensor bessel_y0(const Tensor& x);
Tensor bessel_y1(const Tensor& x);
Tensor spherical_bessel_j0(const Tensor& x);
Tensor i0(const Tensor& x);
Tensor i1(const Tensor& x);
Tensor modified_bessel_i0(const Tensor& x);
Tensor modified_bessel_i1(const Tensor& x);
Tensor modified_bessel_k0(const Tensor& x);
Tensor modified_bessel_k1(const Tensor& x);
/// Those times `exp(-abs(x))`.
Tensor i0e(const Tensor& x);
Tensor i1e(const Tensor& x);
/// And those times `exp(x)`.
Tensor scaled_modified_bessel_k0(const Tensor& x);
Tensor scaled_modified_bessel_k1(const Tensor& x);
Tensor airy_ai(const Tensor& x);

/// Orthogonal polynomials of degree `trunc(n)`, and 0 for a negative one. Their time grows with the largest degree.
Tensor chebyshev_polynomial_t(const Tensor& x, const Tensor& n);
Tensor chebyshev_polynomial_u(const Tensor& x, const Tensor& n);
Tensor chebyshev_polynomial_v(const Tensor& x, const Tensor& n);
Tensor chebyshev_polynomial_w(const Tensor& x, const Tensor& n);
Tensor shifted_chebyshev_polynomial_t(const Tensor& x, const Tensor& n);
Tensor shifted_chebyshev_polynomial_u(const Tensor& x, const Tensor& n);
Tensor shifted_chebyshev_polynomial_v(const Tensor& x, const Tensor& n);
Tensor shifted_chebyshev_polynomial_w(const Tensor& x, const Tensor& n);
Tensor hermite_polynomial_h(const Tensor& x, const Tensor& n);
Tensor hermite_polynomial_he(const Tensor& x, const Tensor& n);
Tensor laguerre_polynomial_l(const Tensor& x, const Tensor& n);
Tensor legendre_polynomial_p(const Tensor& x, const Tensor& n);

}  // namespace special
}  // namespace braze
#pragma GCC visibility pop
