// Mixed precision. The door casts an operator's tensors before it lets the call in, so logs and traces show only casts.
#pragma once
#include "braze/detail/call.hpp"

namespace braze::frontend {

/// `f32` while it is off.
inline DType& autocast_type() {
  static constinit thread_local DType present = f32;
  return present;
}

/// These two are in ops/common/autocast.cpp.
bool has_autocast_rule(std::string_view name);
void autocast(const char* name, const detail::Slots& arguments, DType low);

}  // namespace braze::frontend
