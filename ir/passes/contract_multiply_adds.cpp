// Elementwise work is contracted here alone, so a value has one rounding however often kernels recompute it.
#include "ir/passes.hpp"
#include "ir/passes/rewrite.hpp"

namespace braze::ir {
namespace {

bool is_multiply(const Graph& graph, Value value) {
  if (graph[value].op == Op::neg) value = graph[value].operands[0];
  return graph[view_chain(graph, value).back()].op == Op::mul;
}

/// The operand of an addition or a subtraction that can be fused into it. Two products stay apart: rounding only one
/// of them would leave `a * b - b * a` with a remainder.
std::optional<size_t> fusable_product(const Graph& graph, const Node& node, const std::vector<int>& uses) {
  if ((node.op != Op::add && node.op != Op::sub) || !is_floating_point(node.type.dtype)) return std::nullopt;
  for (const size_t side : {0, 1}) {
    const Value product = node.operands[side];
    if (graph[product].op == Op::mul && uses[product] == 1 && !is_multiply(graph, node.operands[1 - side])) return side;
  }
  return std::nullopt;
}

}  // namespace

Graph contract_multiply_adds(const Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  return rewrite(graph, contract_multiply_adds, [&](Graph& out, Node node, Value old) {
    if (const std::optional<size_t> side = fusable_product(graph, graph[old], uses)) {
      std::vector<Value> operands = out[node.operands[*side]].operands;
      operands.push_back(node.operands[1 - *side]);
      if (node.op == Op::sub) {
        Value& subtracted = operands[*side == 0 ? 2 : 0];
        subtracted = out.add({.op = Op::neg, .operands = {subtracted}, .type = node.type, .origin = node.origin});
      }
      node.op = Op::fma;
      node.operands = std::move(operands);
    }
    return out.add(std::move(node));
  });
}

}  // namespace braze::ir
