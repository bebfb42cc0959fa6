// Work on constants alone, which is done once and not in every call.
#pragma once
#include "fusion/target.hpp"
#include "ir/graph/graph.hpp"

namespace braze::fusion {

/// A value that depends on constants alone.
struct Derivation {
  ir::Graph graph;          // has no symbols, and one result
  std::vector<int> inputs;  // for each parameter of that, its position among those of the whole
  /// For each input that the value holds in another layout: from the value to the memory of that input.
  std::vector<std::optional<ir::Graph>> inverses{};
};

/// Gives the graph a further parameter for each derivation, in their order. None of its parameters is then `constant`.
std::vector<Derivation> hoist_constants(ir::Graph& graph, const Target& target);

/// To a loop, the weights that it does not change are constants too. This packs them ahead of it, in each call.
ir::Graph pack_invariants(const ir::Graph& graph, const Target& target);

}  // namespace braze::fusion
