#include <ranges>

#include "fusion/legalize/legalize.hpp"
#include "ir/passes/rewrite.hpp"

namespace braze::fusion {

using ir::Op;
using ir::Value;

ir::Graph round_products_first(const ir::Graph& graph) {
  const std::vector<int> uses = ir::count_uses(graph);
  auto rounds_a_product = [&](const ir::Node& node) {
    if (node.op != Op::cast || !ir::is_half(node.type.dtype)) return false;
    const std::vector<Value> chain = ir::view_chain(graph, node.operands[0]);
    return graph[chain.back()].op == Op::contract &&
           std::ranges::all_of(chain, [&](Value each) { return uses[each] == 1; });
  };
  return ir::rewrite(graph, round_products_first, [&](ir::Graph& out, ir::Node node, Value old) {
    if (!rounds_a_product(graph[old])) return out.add(std::move(node));
    const std::vector<Value> chain = ir::view_chain(out, node.operands[0]);
    const DType half = node.type.dtype;
    Value rounded = out.add({Op::cast, {chain.back()}, out.type(chain.back()).with(half), {}, {}, node.origin});
    for (const Value each : chain | std::views::reverse | std::views::drop(1)) {
      ir::Node view = out[each];
      view.operands = {rounded};
      view.type.dtype = half;
      rounded = out.add(std::move(view));
    }
    return rounded;
  });
}

}  // namespace braze::fusion
