#include "ir/passes.hpp"
#include "ir/passes/rewrite.hpp"

namespace braze::ir {

Graph remove_dead_code(const Graph& graph) {
  std::vector<bool> live(graph.nodes.size());
  for (const Value result : graph.results) live[result] = true;
  for (Value value = graph.size(); value-- > 0;) {
    if (!live[value] && !has_effect(graph[value])) continue;
    live[value] = true;
    for (const Value operand : graph[value].operands) live[operand] = true;
  }
  return rewrite(graph, remove_dead_code,
                 [&](Graph& out, Node node, Value old) { return live[old] ? out.add(std::move(node)) : no_value; });
}

}  // namespace braze::ir
