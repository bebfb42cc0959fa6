// A complex tensor as two real ones, for formulas to be written in.
#pragma once
#include "braze/ops.hpp"
#include "frontend/ops/common/operands.hpp"

namespace braze::frontend {

struct Parts {
  Tensor re, im;
};

inline Parts parts_of(const Tensor& z) {
  auto part = [&](ir::Op which) { return emit(which, {z}, ir::real_type(z.dtype()), z.shape()); };
  return {part(ir::Op::real), part(ir::Op::imag)};
}

/// They have one shape and one dtype.
inline Tensor from_parts(const Parts& z) {
  return emit(ir::Op::complex, {z.re, z.im}, ir::complex_type(z.re.dtype()), z.re.shape());
}

}  // namespace braze::frontend
