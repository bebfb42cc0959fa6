#pragma once
#include "fusion/program.hpp"
#include "runtime/steps/executable.hpp"

namespace braze::runtime::cuda {

/// The program that a GPU runs for a graph, wherever that says its values are.
fusion::Program fuse_for_gpu(ir::Graph graph);

/// Its `run` queues work on the current stream. A check that fails is thrown at that stream's next synchronization.
std::unique_ptr<Executable> make_plan(const ir::Graph& graph, Counters& counters);

}  // namespace braze::runtime::cuda
