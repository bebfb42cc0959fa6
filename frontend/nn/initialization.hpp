#pragma once
#include "braze/ops.hpp"
#include "frontend/ops/common/operands.hpp"

namespace braze::frontend {

/// Outside any other operator, `draw` runs as one kernel. As primitives it would take ten times the weights' memory.
template <class Draw>
Tensor draw_weights(const Shape& shape, DType dtype, const Draw& draw) {
  if (!is_floating_point(dtype)) reject("needs a floating-point dtype, and got {}", to_string(dtype));
  require_sizes(shape);
  const Override<const char*> outermost(mode().name, nullptr);
  return draw();
}

/// Uniform from -bound to bound, from the default generator.
inline Tensor uniform_within(double bound, const Shape& shape, DType dtype, Device device) {
  return draw_weights(shape, dtype, [&] { return uniform_like(empty(shape, {dtype, device}), -bound, bound); });
}

}  // namespace braze::frontend
