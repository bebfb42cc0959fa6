#pragma once
#include "fusion/target.hpp"
#include "ir/graph/graph.hpp"

namespace braze::fusion {

/// The 16-bit value that this one is views, zero padding and masking of, after widening.
std::optional<ir::Value> find_narrow_source(const ir::Graph& graph, ir::Value value);
/// The same views and padding of what was there before it was widened.
std::optional<ir::Value> narrowed(ir::Graph& out, ir::Value value);

/// Where the target can multiply 16-bit factors as they are, widens them last.
ir::Graph widen_factors_last(const ir::Graph& graph, const Target& target);

}  // namespace braze::fusion
