#include "exporter/return_writes.hpp"

#include <ranges>

namespace braze::exporter {
namespace {

using ir::Op;
using ir::Value;

/// `whole`, of which the view now shows `piece`.
Value put_back(ir::Graph& graph, ir::Node view, Value whole, Value piece) {
  ir::Attributes& at = view.attributes;
  if (view.op == Op::slice && at.step < 0) {
    const ir::Expr last = view.type.shape[at.dim] - 1;
    piece = graph.add({Op::slice, {piece}, view.type, {.dim = at.dim, .start = last, .step = -1}, {}, view.origin});
    at = {.dim = at.dim, .start = at.start + last * at.step, .step = -at.step};
  }
  const std::vector<int> order = at.dims;
  for (int d = 0; d < std::ssize(order); ++d) at.dims[order[d]] = d;
  view.operands = view.op == Op::slice ? std::vector{whole, piece} : std::vector{piece};
  if (view.op == Op::slice) view.op = Op::update;
  view.type = graph.type(whole);
  return graph.add(std::move(view));
}

/// Returns the new value of each written parameter, by its position.
std::map<int, Value> replace_writes(ir::Graph& graph) {
  ir::RegionChanger change_regions([](ir::Graph region) {
    for (const auto& [carry, value] : replace_writes(region)) region.results[carry] = value;
    return region;
  });
  std::map<int, Value> newest;
  for (Value value = 0, end = graph.size(); value < end; ++value) {
    change_regions(graph.nodes[value]);
    if (graph[value].op != Op::write) continue;
    const std::vector<Value> chain = ir::view_chain(graph, graph[value].operands[0]);
    Value& parameter = newest.try_emplace(graph.parameter_position(chain.back()), chain.back()).first->second;
    std::vector<Value> shown{parameter};  // the views again, of what earlier writes have left
    for (const Value step : chain | std::views::reverse | std::views::drop(1)) {
      ir::Node view = graph[step];
      view.operands = {shown.back()};
      shown.push_back(graph.add(std::move(view)));
    }
    parameter = graph[value].operands[1];
    for (size_t i = shown.size(); --i > 0;) parameter = put_back(graph, graph[shown[i]], shown[i - 1], parameter);
    graph.nodes[value] = {.op = Op::full, .attributes = {.value = ir::Scalar().to(f32)}};
  }
  return newest;
}

}  // namespace

PureGraph return_writes(const ir::Graph& graph) {
  PureGraph pure{graph, {}};
  for (const auto& [position, value] : replace_writes(pure.graph)) {
    pure.written.push_back(position);
    pure.graph.results.push_back(value);
  }
  return pure;
}

}  // namespace braze::exporter
