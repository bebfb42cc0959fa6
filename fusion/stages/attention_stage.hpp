// The stage of a `mix` or an `attention`. Whatever has an element for each pair of a row and a column is computed in
// it, and never stored. That includes `scores`.
#pragma once
#include "fusion/stages/instances.hpp"

namespace braze::fusion {

/// Gives the stage its axes and its target. Returns the instances of the node's operands.
std::vector<int> start_attention_stage(const ir::Graph& graph, Instances& instances, int id, Stage& stage);

/// Whether the stage has to compute the instance itself.
bool belongs_in_tiles(const ir::Node& node, const Instance& instance, const Stage& stage);
/// Whether a tile would read it with a stride, and many times over.
bool is_gathered_by_tiles(const ir::Node& node, const Instance& instance, const Stage& stage);
/// Requests the factors of such an instance of `scores`, along a new axis.
void expand_score(const ir::Graph& graph, Instances& instances, int instance, Stage& stage);

}  // namespace braze::fusion
