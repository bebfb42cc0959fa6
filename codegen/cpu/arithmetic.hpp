#pragma once
#include <span>

#include "codegen/cpu/lanes.hpp"

namespace braze::codegen::cpu {

/// Any elementwise primitive. None traps or is undefined on any input, since idle lanes hold arbitrary values.
Lanes emit_primitive(ir::Op op, std::span<const Lanes> operands, DType dtype);
Lanes emit_combine(ir::Combine how, const Lanes& old, const Lanes& value);

}  // namespace braze::codegen::cpu
