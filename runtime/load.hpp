#pragma once
#include "runtime/cpu/executable.hpp"
#include "runtime/cuda/executable.hpp"

namespace braze::runtime {

/// Makes a plan ready to run. On a GPU, `run` then queues work on the current stream, and a check that fails is thrown
/// at that stream's next synchronization.
inline std::unique_ptr<Executable> load(std::shared_ptr<const ir::Plan> plan, Device device, const Linker& linker) {
  return device == cpu ? load_on_cpu(std::move(plan), linker) : cuda::load(std::move(plan), device, linker);
}

}  // namespace braze::runtime
