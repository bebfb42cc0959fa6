#pragma once
#include "runtime/executable.hpp"

namespace braze::runtime {

/// Runs the plan, and the interpreter on copies. Says where their results or writes differ, if by more than rounding.
std::optional<std::string> run_beside_interpreter(const ir::Graph& graph, const Executable& plan,
                                                  const Bindings& bindings);

}  // namespace braze::runtime
