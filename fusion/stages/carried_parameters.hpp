#pragma once
#include <map>

#include "ir/graph/graph.hpp"

namespace braze::fusion {

/// The parameters that loops and custom operators can update where they are, by the result that is written back.
std::map<ir::Value, ir::Value> find_carried_parameters(const ir::Graph& graph, const std::vector<int>& uses);

}  // namespace braze::fusion
