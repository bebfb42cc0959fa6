// A weight in few bits is *decoded* by shifts, masks, scales and small tables. That is cheaper than reading the result.
#pragma once
#include "ir/graph/graph.hpp"

namespace braze::fusion {

/// A sum over this many rows decodes its weights again for each. With more, it takes tiles.
inline constexpr double most_rows_decoded_apart = 8;

/// For each value, whether it is a few cheap steps from an array of integers that has about as many bits.
std::vector<bool> find_decoded(const ir::Graph& graph);

}  // namespace braze::fusion
