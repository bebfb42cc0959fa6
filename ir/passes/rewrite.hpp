#pragma once
#include <functional>

#include "ir/graph/graph.hpp"

namespace braze::ir {

/// Is given each node but the parameters, with its operands renamed for `out`, and its position in the old graph.
/// Returns the value of `out` that stands for it, or no_value to drop it.
using Rewrite = std::function<Value(Graph& out, Node node, Value old)>;
using Pass = std::function<Graph(const Graph&)>;

/// Adds the position of each element along `dim`, as `i64` in the shape of `like`.
Value add_positions(Graph& out, const Type& like, int dim, const std::string& origin);

/// Builds a new graph node by node. Regions go through `pass` first.
Graph rewrite(const Graph& graph, const Pass& pass, const Rewrite& step);

}  // namespace braze::ir
