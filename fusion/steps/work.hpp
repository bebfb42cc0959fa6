// Counts the bytes and the arithmetic of a step, for the profiler.
#pragma once
#include "fusion/loops/loop_nests.hpp"

namespace braze::fusion {

/// It leaves the operators to the caller.
ir::Work work_of(const Stages& stages, const Group& group, const LoopNests& kernel);

/// Of a stage that runs between kernels.
ir::Work work_of_call(const Stages& stages, const Stage& stage, std::string name);

}  // namespace braze::fusion
