#pragma once
#include "ir/graph/graph.hpp"

namespace braze::fusion {

/// Makes the products of one input with several constant weights one wider product, as attention's three projections
/// are. The graph must have no common subexpressions.
ir::Graph merge_projections(const ir::Graph& graph);

}  // namespace braze::fusion
