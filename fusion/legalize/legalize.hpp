// Passes that make a graph suit its target.
#pragma once
#include <map>

#include "fusion/target.hpp"
#include "ir/plan/plan.hpp"

namespace braze::fusion {

/// A scatter that overwrites runs in order along its dimension, so that the last duplicate wins. Where that would leave
/// a GPU idle, this replaces it with work that has no order.
ir::Graph resolve_long_scatters(const ir::Graph& graph);

/// A matmul with a small result and a long sum would leave a CPU's threads idle. This makes it a batch of shorter ones.
ir::Graph split_k(const ir::Graph& graph);

/// A scan of few long rows would leave threads idle. This scans its blocks, and then joins each to those before it.
ir::Graph split_scans(const ir::Graph& graph, const Target& target);

/// Where views of a contraction are rounded to 16 bits, takes them after the rounding, which a routine can then do.
ir::Graph round_products_first(const ir::Graph& graph);

/// A graph that becomes one function of a plan: the whole, or one of its regions.
struct Outline {
  ir::Graph graph;
  Target target;
  std::map<ir::Value, ir::Control> controls{};  // of its nodes with regions, with no arrays yet
  std::optional<ir::Shape> problems{};          // their batch, if it is one kernel of small problems, and has no stages
};

/// The graph first, and each region after all that run it. One that nodes share is there once.
std::vector<Outline> outline_regions(ir::Graph graph, const Target& target);

}  // namespace braze::fusion
