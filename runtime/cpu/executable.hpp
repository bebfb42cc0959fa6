#pragma once
#include "runtime/steps/loaded_plan.hpp"

namespace braze::runtime {

std::unique_ptr<Executable> load_on_cpu(std::shared_ptr<const ir::Plan> plan, const Linker& linker);

}  // namespace braze::runtime
