#pragma once
#include "runtime/steps/loaded_plan.hpp"

namespace braze::runtime::cuda {

std::unique_ptr<Executable> load(std::shared_ptr<const ir::Plan> plan, Device device, const Linker& linker);

/// Those that `load` will ask its linker for. One may be there several times.
std::vector<Source> sources_of(const ir::Plan& plan);

}  // namespace braze::runtime::cuda
