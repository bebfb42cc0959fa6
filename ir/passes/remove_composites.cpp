#include "ir/passes/passes.hpp"
#include "ir/passes/rewrite.hpp"

namespace braze::ir {
namespace {

Graph bypass_composites(const Graph& graph) {
  return rewrite(graph, bypass_composites, [](Graph& out, Node node, Value) {
    return node.op == Op::composite ? node.operands[0] : out.add(std::move(node));
  });
}

}  // namespace

Graph remove_composites(const Graph& graph) {
  auto has_one = [](const Node& node) {
    return any_within(node, [](const Node& each) { return each.op == Op::composite; });
  };
  return std::ranges::any_of(graph.nodes, has_one) ? remove_dead_code(bypass_composites(graph)) : graph;
}

}  // namespace braze::ir
