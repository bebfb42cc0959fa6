#include <algorithm>
#include <set>

#include "ir/passes/passes.hpp"

namespace braze::ir {
namespace {

bool only_consumes(const Node& node) {
  return node.op == Op::custom && !node.operands.empty() &&
         std::ranges::all_of(result_types(node), [](const Type& type) { return type.rank() == 0; });
}

Value readiness_of_operands(const Node& node, const std::vector<Value>& ready) {
  Value last = no_value;
  for (const Value operand : node.operands) last = std::max(last, ready[operand]);
  return last;
}

/// For each value, the last reduction or control node that it needs, or no_value. All else is cheap, and can move.
std::vector<Value> find_readiness(const Graph& graph) {
  std::vector<Value> ready;
  for (const Node& node : graph.nodes) {
    const bool stays = category(node.op) == Category::reduction || category(node.op) == Category::control;
    ready.push_back(stays ? static_cast<Value>(ready.size()) : readiness_of_operands(node, ready));
  }
  return ready;
}

/// Each consumer, under the node that it has to wait for.
std::multimap<Value, Value> find_places(const Graph& graph) {
  const std::vector<Value> ready = find_readiness(graph);
  std::multimap<Value, Value> places;
  Value last_effect = no_value;
  for (Value value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    if (only_consumes(node)) {
      last_effect = std::max(last_effect, readiness_of_operands(node, ready));
      places.emplace(last_effect, value);
    } else if (has_effect(node) && node.op != Op::fence) {
      last_effect = value;
    }
  }
  return places;
}

}  // namespace

Graph consume_early(const Graph& graph) {
  const std::multimap<Value, Value> places = find_places(graph);
  Graph out{graph.name, graph.symbols, graph.guards, {}, {}, {}};
  std::vector<Value> renamed(graph.nodes.size(), no_value);
  for (const auto& [value, name, strides, kind] : graph.parameters)
    renamed[value] = out.add_parameter(name, graph.type(value), strides, kind);
  RegionChanger change_regions(consume_early);
  auto add_with_operands = [&](Value last) {
    std::set<Value> missing;
    for (std::vector<Value> pending{last}; !pending.empty();) {
      const Value value = pending.back();
      pending.pop_back();
      if (renamed[value] == no_value && missing.insert(value).second)
        pending.insert(pending.end(), graph[value].operands.begin(), graph[value].operands.end());
    }
    for (const Value value : missing) {
      Node node = graph[value];
      for (Value& operand : node.operands) operand = renamed[operand];
      change_regions(node);
      renamed[value] = out.add(std::move(node));
    }
  };
  auto next = places.begin();
  for (Value value = 0; value < graph.size(); ++value) {
    for (; next != places.end() && next->first < value; ++next) add_with_operands(next->second);
    add_with_operands(value);
  }
  for (const Value result : graph.results) out.results.push_back(renamed[result]);
  return out;
}

}  // namespace braze::ir
