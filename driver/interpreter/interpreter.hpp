#pragma once
#include "runtime/steps/executable.hpp"

namespace braze::driver {

/// Runs the graph as it is, one primitive at a time, in plain C++. All of its memory is the CPU's.
std::unique_ptr<runtime::Executable> make_interpreter(const ir::Graph& graph);

}  // namespace braze::driver
