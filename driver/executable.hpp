#pragma once
#include "ir/plan/plan.hpp"
#include "runtime/steps/executable.hpp"

namespace braze::fusion {
struct Target;
}

namespace braze::driver {

struct Host;

/// From the cache, if it is there.
std::shared_ptr<const ir::Plan> make_plan(ir::Graph graph, const fusion::Target& target);

/// Takes the graph's plan and its kernels from the caches, or makes them, and loads them on the graph's device.
std::unique_ptr<runtime::Executable> make_executable(ir::Graph graph, runtime::Counters& counters);

/// As if the CPU had other cores, caches or vectors.
std::unique_ptr<runtime::Executable> make_executable(ir::Graph graph, runtime::Counters& counters, const Host& on);

}  // namespace braze::driver
