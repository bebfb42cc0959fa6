#pragma once
#include "driver/interpreter/interpreter.hpp"

namespace braze::driver {

/// Runs the plan, and the interpreter on copies. Says where their results or writes differ, if by more than rounding.
std::optional<std::string> run_beside_interpreter(const ir::Graph& graph, const runtime::Executable& plan,
                                                  const runtime::Bindings& bindings);

}  // namespace braze::driver
