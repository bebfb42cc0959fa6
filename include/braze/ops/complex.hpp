// Complex numbers. The gradient of a real loss has its derivatives by the two parts as its own, as in PyTorch.
#pragma once
#include "braze/tensor.hpp"

#pragma GCC visibility push(default)
namespace braze {

Tensor complex(const Tensor& real, const Tensor& imag);
Tensor polar(const Tensor& abs, const Tensor& angle);

/// Views. Of a tensor that is not complex, `real` is that tensor.
Tensor real(const Tensor& x);
Tensor imag(const Tensor& x);
/// Views between complex numbers and a last dimension of 2.
Tensor view_as_real(const Tensor& x);
Tensor view_as_complex(const Tensor& x);

/// Unlike PyTorch, the conjugate of a complex tensor is a new tensor, and no view.
Tensor conj(const Tensor& x);
/// The conjugate, with its last two dimensions swapped.
Tensor adjoint(const Tensor& x);
Tensor angle(const Tensor& x);
/// `x / abs(x)`, and 0 at 0.
Tensor sgn(const Tensor& x);
/// `dot(conj(a), b)`
Tensor vdot(const Tensor& a, const Tensor& b);

}  // namespace braze
#pragma GCC visibility pop
