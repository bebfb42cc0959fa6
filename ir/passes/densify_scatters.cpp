#include "ir/passes/passes.hpp"
#include "ir/passes/rewrite.hpp"

namespace braze::ir {
namespace {

bool hits_each_row_once(const Graph& graph, const Node& scatter) {
  Shape one_per_row = scatter.type.shape;
  one_per_row[scatter.attributes.dim] = 1;
  return graph.type(scatter.operands[1]).shape == one_per_row;
}

/// select(position == index, combine(base, source), base). The scatter would have copied all of `base` anyway.
Value densify(Graph& out, const Node& scatter) {
  auto emit = [&](Op op, std::vector<Value> operands, Type type) {
    return out.add({.op = op, .operands = std::move(operands), .type = std::move(type), .origin = scatter.origin});
  };
  auto spread = [&](Value value) { return emit(Op::broadcast, {value}, scatter.type.with(out.type(value).dtype)); };

  const int dim = scatter.attributes.dim;
  const Value base = scatter.operands[0];
  const Type index_type = out.type(scatter.operands[1]).with(i64);
  const Value position = add_positions(out, scatter.type, dim, scatter.origin);
  const Value index = spread(emit(Op::cast, {scatter.operands[1]}, index_type));
  const Value hit = emit(Op::eq, {position, index}, scatter.type.with(boolean));

  Value changed = spread(scatter.operands[2]);
  if (const Combine how = scatter.attributes.combine; how != Combine::set) {
    changed = emit(to_op(how), {base, changed}, scatter.type);
  }
  return emit(Op::select, {hit, changed, base}, scatter.type);
}

}  // namespace

Graph densify_scatters(const Graph& graph) {
  // A scatter into a parameter stays one for the write that takes it back, which then changes only its few elements.
  std::vector<Value> sparse(graph.nodes.size(), no_value);
  return rewrite(graph, densify_scatters, [&](Graph& out, Node node, Value old) {
    const std::vector<Value>& before = graph[old].operands;
    if (node.op == Op::write && sparse[before[1]] != no_value) node.operands[1] = sparse[before[1]];
    if (node.op == Op::reshape && sparse[before[0]] != no_value) {
      sparse[old] = out.add({.op = Op::reshape, .operands = {sparse[before[0]]}, .type = node.type});
    }
    if (node.op != Op::scatter || !hits_each_row_once(out, node)) return out.add(std::move(node));
    if (graph[view_chain(graph, before[0]).back()].op == Op::parameter) sparse[old] = out.add(node);
    return densify(out, node);
  });
}

}  // namespace braze::ir
