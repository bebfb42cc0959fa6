// The layout of constant weights, in terms of views: those that lead to it, and those that show it as it was.
#pragma once
#include "fusion/constants/constancy.hpp"
#include "fusion/target.hpp"

namespace braze::fusion {

/// If one factor is constant and gains from it, has the contraction read that from packed values, which it returns.
std::vector<ir::Value> pack_weights(ir::Graph& out, ir::Node& contraction, Constancy& constancy, const Cores& cores);

/// If the graph only rearranges, pads and concatenates the parameter: the graph that gives back its memory.
std::optional<ir::Graph> invert_packing(const ir::Graph& graph, const ir::Parameter& parameter);

}  // namespace braze::fusion
