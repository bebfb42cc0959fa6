#include "ir/passes/rewrite.hpp"

namespace braze::ir {

Value add_positions(Graph& out, const Type& like, int dim, const std::string& origin) {
  const Type type = like.with(i64);
  Shape along(type.shape.size(), 1);
  along[dim] = type.shape[dim];
  const Value list = out.add({Op::iota, {}, type.with(Shape{along[dim]}), {}, {}, origin});
  const Value turned = out.add({Op::reshape, {list}, type.with(along), {}, {}, origin});
  return out.add({Op::broadcast, {turned}, type, {}, {}, origin});
}

Graph rewrite(const Graph& graph, const Pass& pass, const Rewrite& step) {
  Graph out{graph.name, graph.symbols, graph.guards, {}, {}, {}};
  out.nodes.reserve(graph.nodes.size());
  std::vector<Value> renamed(graph.nodes.size(), no_value);
  for (const auto& [value, name, strides, kind] : graph.parameters)
    renamed[value] = out.add_parameter(name, graph.type(value), strides, kind);
  RegionChanger rewrite_regions(pass);
  for (Value old = 0; old < graph.size(); ++old) {
    if (graph[old].op == Op::parameter) continue;
    Node node = graph[old];
    for (Value& operand : node.operands) operand = renamed[operand];
    rewrite_regions(node);
    renamed[old] = step(out, std::move(node), old);
  }
  for (const Value result : graph.results) out.results.push_back(renamed[result]);
  return out;
}

}  // namespace braze::ir
