#pragma once
#include "frontend/tracing/tape.hpp"

namespace braze::frontend {

/// Whether the nodes from `begin` on make `results` of `inputs` by linear steps alone. It takes control flow on trust.
bool is_linear(const ir::Graph& graph, ir::Value begin, const Values& inputs, const Values& results);

}  // namespace braze::frontend
