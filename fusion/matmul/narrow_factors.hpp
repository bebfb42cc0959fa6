// Finds the contractions whose factors a processor can multiply as they are stored, with no widening.
#pragma once
#include "fusion/matmul/contraction.hpp"

namespace braze::fusion {

/// If both factors are widened from bf16 and one lies in pairs, makes that one the second, and leaves both narrow.
void take_pairs(Contraction& contraction);

/// Whether both are loads of bf16, widened.
bool are_stored_in_bf16(const Contraction& contraction);

/// If both factors are bytes times scales, in the layout that `pack_weights` gives codes: makes the weights the second
/// factor, leaves each side the first byte of a group, and takes the axes within a group out of the depth.
void take_codes(Contraction& contraction, const Cores& cores);

}  // namespace braze::fusion
