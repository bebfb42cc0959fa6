// Within an operator a NaN may be on purpose, as in the side of a `select` that is not taken. So only the values that
// leave one are checked.
#include "ir/passes/passes.hpp"
#include "ir/passes/rewrite.hpp"

namespace braze::ir {
namespace {

/// Its gradient may read what a call has kept to itself.
bool is_of_the_same_call(const Node& maker, const Node& user) {
  return maker.site == user.site && (user.origin == maker.origin || user.origin == maker.origin + "_backward");
}

std::vector<bool> find_outcomes(const Graph& graph) {
  std::vector<bool> is_outcome(graph.nodes.size());
  for (const Value result : graph.results) is_outcome[result] = true;
  for (Value value = graph.size(); value-- > 0;) {
    const Node& node = graph[value];
    for (const Value operand : node.operands) {
      if (node.op == Op::write || !is_of_the_same_call(graph[operand], node)) is_outcome[operand] = true;
    }
  }
  return is_outcome;
}

/// A parameter or a constant holds what it was given, and a view what an earlier operator made.
bool is_computed(const Graph& graph, const Node& node) {
  if (node.op == Op::parameter || category(node.op) == Category::source) return false;
  if (category(node.op) != Category::view) return true;
  const Node& base = graph[node.operands[0]];
  return is_of_the_same_call(base, node) && is_computed(graph, base);
}

}  // namespace

Graph check_for_nan(const Graph& graph) {
  const std::vector<bool> is_outcome = find_outcomes(graph);
  return rewrite(graph, check_for_nan, [&](Graph& out, const Node& node, Value old) {
    const Value value = out.add(node);
    if (!is_outcome[old] || !node.regions.empty() || !is_inexact(node.type.dtype) || !is_computed(graph, graph[old]))
      return value;
    auto add = [&](Op op, std::vector<Value> operands, Type type, Attributes attributes = {}) {
      return out.add({op, std::move(operands), std::move(type), std::move(attributes), {}, node.origin, {}, node.site});
    };
    Value reals = is_complex(node.type.dtype) ? add(Op::reinterpret, {value}, node.type.reinterpreted()) : value;
    if (is_half(node.type.dtype)) reals = add(Op::cast, {value}, node.type.with(f32));
    const Value is_number = add(Op::eq, {reals, reals}, out.type(reals).with(boolean));
    add(Op::check, {is_number}, {f32, {}, node.type.device}, {.message = "its result holds the first NaN"});
    return value;
  });
}

}  // namespace braze::ir
