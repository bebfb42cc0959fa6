#pragma once
#include "fusion/loops/loop_nests.hpp"

namespace braze::fusion {

/// It leaves other kernels alone.
void tile_attention(LoopNests& kernel);

}  // namespace braze::fusion
