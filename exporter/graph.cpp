#include "exporter/primitives.hpp"
#include "exporter/symbols.hpp"
#include "support/diagnostics.hpp"

namespace braze::exporter {
namespace {

using ir::Category;
using ir::Op;

Compact map_source(Builder& builder, const ir::Node& source) {
  const DType dtype = source.type.dtype;
  if (source.op == Op::full) return {builder.constant(source.attributes.value.to(held(dtype))), {}};
  const Wire wire = source.op == Op::iota ? builder.iota(source.type.shape[0]) : builder.number(source.attributes.size);
  return {cast(wire, dtype), source.type.shape};
}

Compact map_elementwise(const Use& use) {
  Wires wires;
  ir::Shape joint;
  for (const auto& [wire, shape] : use.operands) {
    wires.push_back(wire);
    joint.resize(std::max(joint.size(), shape.size()), 1);
    for (size_t d = 0; d < shape.size(); ++d) {
      if (shape[d] != 1) joint[d] = shape[d];
    }
  }
  return {map_elements(use.node.op, wires, use.node.type.dtype), joint};
}

Compact map_compact_view(const Use& use) {
  const auto& [wire, shape] = use.operands[0];
  if (shape.empty() || use.node.op == Op::broadcast || use.node.op == Op::detach) return use.operands[0];
  if (use.node.op != Op::permute) return {map_view(use), use.node.type.shape};
  ir::Shape permuted;
  for (const int dim : use.node.attributes.dims) permuted.push_back(shape[dim]);
  return {transpose(wire, use.node.attributes.dims), permuted};
}

Wire map_check(const Use& use) {
  const ir::Attributes& at = use.node.attributes;
  const Wire x = cast(use.whole(0), i64);
  const bool is_of_index = use.node.op == Op::check_index;
  Wire fails = is_of_index ? x < x.builder->number(at.start) : equal(x, 0);
  if (is_of_index) fails = fails | (x.builder->number(at.size) <= x);
  const Wire count = node("ReduceSum", {cast(fails, i64)}, {{"keepdims", 0}});
  return x.builder->require_zero(
      count, fmt::format("{}: {}", use.node.origin, at.message.empty() ? "an index is out of bounds" : at.message));
}

}  // namespace

Wires map_graph(Builder& builder, const ir::Graph& graph, const Wires& parameters, std::optional<Wire>& check_status) {
  std::vector<Compact> values(graph.nodes.size());
  std::map<ir::Value, Wires> tuples;  // the results of control nodes
  auto use_of = [&](const ir::Node& user, const std::vector<ir::Value>& operands) {
    Use use{user, {}, {}};
    for (const ir::Value operand : operands) {
      use.operands.push_back(values[operand]);
      use.types.push_back(graph.type(operand));
    }
    return use;
  };
  for (ir::Value value = 0; value < graph.size(); ++value) {
    const ir::Node& each = graph[value];
    const Use use = use_of(each, each.operands);
    builder.set_origin(each.origin.empty() ? describe(each.op).name : each.origin);
    Compact& made = values[value] = {{}, each.type.shape};
    switch (category(each.op)) {
      case Category::source:
        made = each.op == Op::parameter ? Compact{parameters[each.attributes.position], each.type.shape}
                                        : map_source(builder, each);
        break;
      case Category::arithmetic:
      case Category::comparison:
      case Category::transfer: made = map_elementwise(use); break;
      case Category::view: made = map_compact_view(use); break;
      case Category::indexing: made.wire = map_indexing(use); break;
      case Category::reduction: made.wire = map_reduction(use); break;
      case Category::control: tuples[value] = map_control(builder, use, check_status); break;
      case Category::projection: made.wire = tuples[each.operands[0]][each.attributes.position]; break;
      case Category::annotation: made.wire = map_composite(use, graph); break;
      case Category::effect:
        if (ir::is_check(each.op)) join(check_status, map_check(use));
        if (each.op == Op::read_size) read_symbol(builder, graph, each.attributes.size, use.whole(0), check_status);
    }
  }
  const ir::Node exit;
  const Use returned = use_of(exit, graph.results);
  Wires results;
  for (size_t i = 0; i < graph.results.size(); ++i) results.push_back(returned.whole(i));
  return results;
}

}  // namespace braze::exporter
