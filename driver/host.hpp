// The processor that this process runs on.
#pragma once
#include "codegen/cpu/target.hpp"
#include "fusion/target.hpp"

namespace braze::driver {

struct Host {
  codegen::cpu::Target processor;
  fusion::Target target;
  bool (*may_use_matrices)() = [] { return true; };
};

const Host& host();
/// Another machine, whose caches are of the usual sizes.
Host host_with(const codegen::cpu::Target& processor, int64_t core_count);

/// What the graph's plan for that device is made for, under the present settings.
fusion::Target target_for(const ir::Graph& graph, Device device, const Host& on = host());

}  // namespace braze::driver
