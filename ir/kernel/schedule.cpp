#include "ir/kernel/schedule.hpp"

namespace braze::ir {

Expr scratch_pitch(const Expr& elements, DType dtype) {
  const int64_t unit = widest_access / itemsize(dtype);
  return ceildiv(max(elements, 1), unit) * unit;
}

}  // namespace braze::ir
