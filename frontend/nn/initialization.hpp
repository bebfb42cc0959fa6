#pragma once
#include "braze/ops.hpp"
#include "frontend/ops/common/operands.hpp"

namespace braze::frontend {

/// Uniform from -bound to bound, from the default generator.
inline Tensor uniform_within(double bound, const Shape& shape, DType dtype, Device device) {
  if (!is_floating_point(dtype)) reject("needs a floating-point dtype, and got {}", to_string(dtype));
  return uniform_like(empty(shape, {dtype, device}), -bound, bound);
}

}  // namespace braze::frontend
