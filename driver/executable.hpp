#pragma once
#include "runtime/steps/executable.hpp"

namespace braze::driver {

struct Host;

/// Takes the graph's plan and its kernels from the caches, or makes them, and loads them on the graph's device.
std::unique_ptr<runtime::Executable> make_executable(ir::Graph graph, runtime::Counters& counters);

/// As if the CPU had other cores, caches or vectors.
std::unique_ptr<runtime::Executable> make_executable(ir::Graph graph, runtime::Counters& counters, const Host& on);

}  // namespace braze::driver
