#pragma once
#include "fusion/loops/loop_nests.hpp"

namespace braze::fusion {

/// From one row of a 16-bit factor in shared memory to the next. The 16 spare bytes spread eight rows over all banks.
inline int64_t pitch_for_tensor_cores(int64_t length) { return ir::Fragments::padded(length) + 8; }

/// How many columns of the attention to take at once, or nothing if the tensor cores cannot. They need factors that
/// have been widened from 16 bits, and heads of a known size.
std::optional<int64_t> width_on_tensor_cores(const LoopNests& kernel, const Attention& attention, const Nest& sum);

}  // namespace braze::fusion
