// Special functions cancel, so they are computed in f64 whatever their dtype. A narrow one only takes fewer terms.
#pragma once
#include <numbers>

#include "braze/ops.hpp"
#include "frontend/ops/common/operands.hpp"
#include "frontend/tracing/own_derivative.hpp"

namespace braze::frontend {

/// `formula` gets the operand in f64, and the dtype whose precision it needs. `slope` gets the operand and the result,
/// and works in f64 too.
template <class Formula, class Slope>
Tensor special_function(const Tensor& x, const Formula& formula, const Slope& slope) {
  return real_formula(
      [&](const Tensor& v) {
        const Tensor wide = v.to(f64);
        return with_slope(formula(detach(wide), v.dtype()), wide, slope).to(v.dtype());
      },
      x);
}

}  // namespace braze::frontend
