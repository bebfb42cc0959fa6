#pragma once
#include "runtime/steps/loaded_plan.hpp"

namespace braze::runtime::cuda {

std::unique_ptr<Executable> load(std::shared_ptr<const ir::Plan> plan, Device device, const Linker& linker);

}  // namespace braze::runtime::cuda
