// The processor that this process runs on.
#pragma once
#include "codegen/cpu/target.hpp"
#include "fusion/target.hpp"

namespace braze::driver {

/// A GPU that need not be here.
struct OtherGpu {
  int capability = 80;
  bool may_ask_for_cudnn = true;  // which this machine stands in for
};

struct Host {
  codegen::cpu::Target processor;
  fusion::Target target;
  bool (*may_use_matrices)() = [] { return true; };
  std::optional<OtherGpu> gpu{};  // else the device is asked
};

const Host& host();
/// Another machine, whose caches are of the usual sizes.
Host host_with(const codegen::cpu::Target& processor, int64_t core_count);

/// What the graph's plan for that device is made for, under the present settings.
fusion::Target target_for(const ir::Graph& graph, Device device, const Host& on = host());

}  // namespace braze::driver
