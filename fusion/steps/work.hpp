// Counts the bytes and the arithmetic of a step, for the profiler.
#pragma once
#include "fusion/grouping/group.hpp"

namespace braze::fusion {

Work work_of(const Stages& stages, const Group& group, const Launch& launch, std::vector<std::string> operators);
/// Of a stage that runs between kernels.
Work work_of(const Stages& stages, const Stage& stage, std::string name);

}  // namespace braze::fusion
