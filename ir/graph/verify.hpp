#pragma once
#include "ir/graph/graph.hpp"

namespace braze::ir {

/// Says what is wrong with the graph, if anything is. Symbolic sizes pass unless they are provably wrong, since
/// guards may stand behind them.
std::optional<std::string> find_fault(const Graph& graph);

/// What the symbols of a graph with no fault must satisfy, beyond its guards, for it to stay within its operands.
struct Condition {
  Guard guard;
  std::string otherwise;
};
std::vector<Condition> conditions_of(const Graph& graph);

/// For graphs that Braze made: a fault is a bug in `maker`.
void verify(const Graph& graph, std::string_view maker);
/// The same for a graph that must take and give the types that `before` does.
void verify_interface(const Graph& graph, const Graph& before, std::string_view maker);

}  // namespace braze::ir
