#pragma once
#include "braze/dtype.hpp"
#include "support/diagnostics.hpp"

namespace braze::runtime {

/// Calls `action` with a zero of the C++ type that holds `dtype`. The 16-bit floats have none.
template <class Action>
void with_native_type(DType dtype, const Action& action) {
  switch (dtype) {
    case boolean:
    case u8: return action(uint8_t{});
    case i8: return action(int8_t{});
    case i16: return action(int16_t{});
    case i32: return action(int32_t{});
    case i64: return action(int64_t{});
    case f32: return action(float{});
    case f64: return action(double{});
    default: support::internal_error("the host does not compute in 16-bit floats");
  }
}

}  // namespace braze::runtime
