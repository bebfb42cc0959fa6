#pragma once
#include <span>

#include "codegen/cpu/lanes.hpp"

namespace braze::codegen::cpu {

/// A transcendental primitive. The common ones expand inline for f32, within 4 ulp; the rest call SLEEF. A lane's
/// result never depends on its neighbours, or on whether it is in a vector at all.
Lanes emit_transcendental(ir::Op op, std::span<const Lanes> operands);

}  // namespace braze::codegen::cpu
