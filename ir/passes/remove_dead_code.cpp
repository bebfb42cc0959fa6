// A control node also loses the results that nobody reads, and the operands that only those needed.
#include <algorithm>
#include <set>

#include "ir/passes/passes.hpp"

namespace braze::ir {
namespace {

using Flags = std::vector<bool>;

/// What is kept of a control node, by position in its regions.
struct Interface {
  Flags parameters, results;

  auto operator<=>(const Interface&) const = default;
};

template <class T>
std::vector<T> keep_flagged(std::span<const T> items, const Flags& flags) {
  std::vector<T> kept;
  for (size_t i = 0; i < items.size(); ++i) {
    if (flags[i]) kept.push_back(items[i]);
  }
  return kept;
}

int count_before(const Flags& flags, int end) {
  return static_cast<int>(std::count(flags.begin(), flags.begin() + end, true));
}

class Liveness {
 public:
  /// A write counts only if its parameter is `wanted` as a result, or the graph is not a region.
  Liveness(const Graph& graph, const Flags& wanted, bool is_region) : is_live(graph.nodes.size()) {
    for (const Value result : keep_flagged<Value>(graph.results, wanted)) is_live[result] = true;
    std::map<Value, std::set<int>> read;
    for (Value value = graph.size(); value-- > 0;) {
      const Node& node = graph[value];
      const bool is_idle_write = is_region && node.op == Op::write && !wanted[written_parameter(graph, node)];
      if (!is_live[value] && (is_idle_write || !has_effect(node))) continue;
      is_live[value] = true;
      if (node.op == Op::result) read[node.operands[0]].insert(node.attributes.position);
      const std::vector<Value> needed = node.regions.empty() ? node.operands : keep(value, node, read[value]);
      for (const Value operand : needed) is_live[operand] = true;
    }
  }

  Flags is_live;
  std::map<Value, Interface> interfaces;

 private:
  /// Returns the operands that it then needs.
  std::vector<Value> keep(Value value, const Node& control, const std::set<int>& read) {
    const bool is_whole = control.op == Op::custom;
    Interface kept{Flags(passed_operands(control).size(), is_whole),
                   Flags(control.regions.back()->results.size(), is_whole)};
    for (const int position : read) kept.results[position] = true;
    if (control.op == Op::while_loop) kept.results[0] = true;
    if (control.op != Op::call) {
      settle(control, kept);
    } else if (const auto [known, is_new] = calls_.try_emplace({control.regions[0].get(), kept.results}); is_new) {
      settle(control, kept);
      known->second = kept;
    } else {
      kept = known->second;
    }
    std::vector<Value> needed = keep_flagged(passed_operands(control), kept.parameters);
    if (control.op == Op::cond) needed.push_back(control.operands[0]);
    interfaces[value] = std::move(kept);
    return needed;
  }

  /// A carry that the body reads must be made by it too, which may need further ones.
  static void settle(const Node& control, Interface& kept) {
    for (bool has_grown = true; has_grown;) {
      const Flags before = kept.results;
      for (const Region& region : control.regions) {
        const Liveness inner(*region, kept.results, true);
        for (size_t i = 0; i < kept.parameters.size(); ++i)
          kept.parameters[i] = kept.parameters[i] || inner.is_live[region->parameters[i].value];
      }
      for (int i = 0; i < control.attributes.carried; ++i)
        kept.parameters[i] = kept.results[i] = kept.parameters[i] || kept.results[i];
      has_grown = kept.results != before;
    }
  }

  std::map<std::pair<const Graph*, Flags>, Interface> calls_;
};

class Pruner {
 public:
  Pruner(const Graph& graph, const Interface& kept, bool is_region)
      : graph_(graph), kept_(kept), liveness_(graph, kept.results, is_region), renamed_(graph.nodes.size(), no_value) {}

  Graph run() {
    Graph out{graph_.name, graph_.symbols, graph_.guards, {}, {}, {}};
    for (const auto& [value, name, strides, kind] : keep_flagged<Parameter>(graph_.parameters, kept_.parameters))
      renamed_[value] = out.add_parameter(name, graph_.type(value), strides, kind);
    for (Value value = 0; value < graph_.size(); ++value) {
      if (liveness_.is_live[value] && graph_[value].op != Op::parameter) renamed_[value] = copy(value, out);
    }
    for (const Value result : keep_flagged<Value>(graph_.results, kept_.results))
      out.results.push_back(renamed_[result]);
    return out;
  }

 private:
  Value copy(Value value, Graph& out) {
    Node node = graph_[value];
    if (!node.regions.empty()) narrow(node, liveness_.interfaces.at(value));
    const bool is_projection = node.op == Op::result;
    int& position = node.attributes.position;
    if (is_projection) position = count_before(liveness_.interfaces.at(node.operands[0]).results, position);
    for (Value& operand : node.operands) operand = renamed_[operand];
    if (!is_projection) return out.add(std::move(node));
    // Fusion counts on there being one for each result.
    const auto [projection, is_new] = projections_.try_emplace({node.operands[0], position}, out.size());
    if (is_new) out.add(std::move(node));
    return projection->second;
  }

  void narrow(Node& control, const Interface& kept) {
    std::vector<Value> operands = keep_flagged(passed_operands(control), kept.parameters);
    if (control.op == Op::cond) operands.insert(operands.begin(), control.operands[0]);
    control.operands = std::move(operands);
    Attributes& at = control.attributes;
    const int updated_or_sliced = count_before(kept.parameters, at.carried + at.sliced);
    at.carried = count_before(kept.parameters, at.carried);
    at.sliced = updated_or_sliced - at.carried;
    for (Region& region : control.regions) {
      Region& pruned = regions_[{region.get(), kept}];
      if (!pruned) pruned = std::make_shared<const Graph>(Pruner(*region, kept, true).run());
      region = pruned;
    }
  }

  const Graph& graph_;
  const Interface& kept_;
  Liveness liveness_;
  std::vector<Value> renamed_;
  std::map<std::pair<Value, int>, Value> projections_;
  std::map<std::pair<const Graph*, Interface>, Region> regions_;
};

}  // namespace

Graph remove_dead_code(const Graph& graph) {
  return Pruner(graph, {Flags(graph.parameters.size(), true), Flags(graph.results.size(), true)}, false).run();
}

}  // namespace braze::ir
