// The interpreter runs on the CPU, so for a graph on a GPU it works on copies.
#pragma once
#include "driver/interpreter/interpreter.hpp"

namespace braze::driver {

/// `on_host` run on copies of a call's memory, whose results and writes go back.
std::unique_ptr<runtime::Executable> through_host(ir::Graph graph, std::unique_ptr<runtime::Executable> on_host);

/// `run_beside_interpreter` for a plan on a GPU.
std::optional<std::string> run_beside_interpreter_on_host(const ir::Graph& graph, const runtime::Executable& plan,
                                                          const runtime::Bindings& bindings);

}  // namespace braze::driver
