#include <algorithm>
#include <map>
#include <set>

#include "fusion/constants/constants.hpp"
#include "fusion/constants/merge_projections.hpp"
#include "fusion/constants/packing.hpp"
#include "ir/passes/passes.hpp"
#include "ir/passes/rewrite.hpp"
#include "ir/text/text.hpp"
#include "support/diagnostics.hpp"

namespace braze::fusion {
namespace {

using ir::Op;
using ir::Value;
using ParameterKind = ir::Parameter::Kind;

/// Values that must be in memory as they are, and the kind of parameter that each is to become.
using Stored = std::map<Value, ParameterKind>;

/// Packs weights, and moves the work on constants out of regions.
class Exposer {
 public:
  explicit Exposer(const Target& target) : target_(target) {}

  ir::Graph run(const ir::Graph& graph) {
    return ir::rewrite(
        graph, [](const ir::Graph& region) { return region; },
        [&](ir::Graph& out, ir::Node node, Value) {
          if (!constancy_) constancy_.emplace(out);
          if (!node.regions.empty() && node.op != Op::custom)
            lift_from(out, node, [&](size_t i) { return constancy_->is_constant(passed_operands(node)[i]); });
          if (node.op == Op::contract && !target_.has_matmul_routine) {
            for (const Value packed : pack_weights(out, node, *constancy_, target_.cores))
              stored[packed] = ParameterKind::packed;
          }
          return out.add(std::move(node));
        });
  }

  /// Computes ahead of the node what its regions make of the chosen operands alone.
  void lift_from(ir::Graph& out, ir::Node& control, const std::function<bool(size_t)>& is_chosen) {
    const std::span<const Value> passed = passed_operands(control);
    std::vector<Value> operands(passed.begin(), passed.end());
    std::vector<bool> is_constant(operands.size());
    for (size_t i = control.attributes.carried + control.attributes.sliced; i < operands.size(); ++i)
      is_constant[i] = is_chosen(i);
    if (std::ranges::count(is_constant, true) == 0) return;
    const auto [entry, is_new] = lifted_.try_emplace({control.regions, is_constant});
    if (is_new) entry->second = lift(control.regions, is_constant);
    control.regions = entry->second.regions;

    for (const Derivation& derivation : entry->second.derivations) {
      std::vector<Value> copies;
      for (ir::Node node : derivation.graph.nodes) {
        for (Value& operand : node.operands) operand = copies[operand];
        copies.push_back(node.op == Op::parameter ? operands[derivation.inputs[node.attributes.position]]
                                                  : out.add(std::move(node)));
      }
      const Value value = copies[derivation.graph.results.front()];
      stored[value] = control.regions.front()->parameters[operands.size()].kind;
      operands.push_back(value);
      control.operands.push_back(value);
    }
  }

  Stored stored;

 private:
  /// Regions that take further parameters, and how to compute those.
  struct Lifted {
    std::vector<ir::Region> regions;
    std::vector<Derivation> derivations;
  };

  Lifted lift(const std::vector<ir::Region>& regions, const std::vector<bool>& is_constant) const {
    std::vector<ir::Graph> graphs;
    graphs.reserve(regions.size());
    for (const ir::Region& region : regions) graphs.push_back(*region);
    Lifted lifted;
    for (ir::Graph& graph : graphs) {
      for (size_t i = 0; i < is_constant.size(); ++i) {
        if (is_constant[i]) graph.parameters[i].kind = ParameterKind::constant;
      }
      std::ranges::move(hoist_constants(graph, target_), std::back_inserter(lifted.derivations));
      for (ir::Graph& other : graphs) {
        while (other.parameters.size() < graph.parameters.size()) {
          const ir::Parameter& added = graph.parameters[other.parameters.size()];
          other.add_parameter(added.name, graph.type(added.value), added.kind);
        }
      }
    }
    for (ir::Graph& graph : graphs) lifted.regions.push_back(std::make_shared<const ir::Graph>(std::move(graph)));
    return lifted;
  }

  const Target& target_;
  std::optional<Constancy> constancy_;
  std::map<std::pair<std::vector<ir::Region>, std::vector<bool>>, Lifted> lifted_;
};

/// Adds the values that the rest of the graph needs, and those that several constants do, so that none is made twice.
void choose_stored(const ir::Graph& graph, Stored& stored) {
  Constancy constancy(graph);
  for (const auto& [value, kind] : stored) {
    if (kind == ParameterKind::packed) constancy.stop_at(value);
  }
  std::vector<bool> is_read_in_calls(graph.nodes.size());
  std::vector<int> readers(graph.nodes.size());
  for (const Value result : graph.results) is_read_in_calls[result] = true;
  for (Value value = graph.size(); value-- > 0;) {
    const ir::Node& node = graph[value];
    const bool is_live = is_read_in_calls[value] || readers[value] > 0 || !has_result(node.op);
    if (!is_live) {
      stored.erase(value);
      continue;
    }
    const bool is_work = category(node.op) != ir::Category::view && category(node.op) != ir::Category::source;
    if (is_work && (is_read_in_calls[value] || readers[value] > 1) && constancy.is_worth_keeping(value))
      stored.try_emplace(value, ParameterKind::variable);
    const bool runs_in_calls = !has_result(node.op) || (is_read_in_calls[value] && !stored.contains(value));
    for (const Value operand : node.operands) {
      ++readers[operand];
      if (runs_in_calls) is_read_in_calls[operand] = true;
    }
  }
}

/// The nodes that lead from parameters to `value`. Its text depends on nothing else, so that plans can share it.
Derivation derivation_of(const ir::Graph& graph, Value value) {
  std::map<Value, Value> copies;
  for (std::vector<Value> pending{value}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    if (copies.emplace(next, ir::no_value).second) std::ranges::copy(graph[next].operands, std::back_inserter(pending));
  }
  Derivation made;
  made.graph.name = "constant";
  for (auto& [original, copy] : copies) {
    ir::Node node = graph[original];
    if (node.op == Op::parameter) {
      copy = made.graph.add_parameter(fmt::format("x{}", made.inputs.size()), node.type,
                                      graph.parameters[node.attributes.position].strides);
      made.inputs.push_back(node.attributes.position);
      continue;
    }
    for (Value& operand : node.operands) operand = copies.at(operand);
    node.origin = "constant";
    copy = made.graph.add(std::move(node));
  }
  made.graph.results = {copies.at(value)};
  made.graph = ir::remove_dead_code(ir::fold_constants(made.graph));
  for (const ir::Parameter& input : made.graph.parameters) made.inverses.push_back(invert_packing(made.graph, input));
  return made;
}

/// Whether the body multiplies by a large matrix that is this parameter, as it is or rounded.
bool is_weight_of(const ir::Graph& body, size_t position) {
  constexpr int64_t fewest_elements = 1024;  // a smaller one may be part of a problem that fits in registers
  const ir::Parameter& parameter = body.parameters[position];
  const ir::Expr elements = body.type(parameter.value).elements();
  if (parameter.kind != ParameterKind::variable || !elements.is_constant() || elements.constant() < fewest_elements)
    return false;
  auto shows_it = [&](Value factor) {
    while (category(body[factor].op) == ir::Category::view || body[factor].op == Op::cast)
      factor = body[factor].operands[0];
    return factor == parameter.value;
  };
  return std::ranges::any_of(body.nodes, [&](const ir::Node& node) {
    return node.op == Op::contract && std::ranges::any_of(node.operands, shows_it);
  });
}

}  // namespace

ir::Graph pack_invariants(const ir::Graph& graph, const Target& target) {
  constexpr double fewest_steps = 4;  // packing takes as long as a few steps with few rows
  Exposer exposer(target);
  auto step = [&](ir::Graph& out, ir::Node node, Value) {
    for (ir::Region& region : node.regions) {
      if (ir::is_loop(node.op)) region = std::make_shared<const ir::Graph>(pack_invariants(*region, target));
    }
    if (node.op == Op::loop && seems(ir::estimate(node.attributes.size) >= fewest_steps))
      exposer.lift_from(out, node, [body = node.regions[0]](size_t i) { return is_weight_of(*body, i); });
    return out.add(std::move(node));
  };
  return ir::rewrite(graph, [](const ir::Graph& region) { return region; }, step);
}

std::vector<Derivation> hoist_constants(ir::Graph& graph, const Target& target) {
  Exposer exposer(target);
  graph = exposer.run(ir::remove_dead_code(merge_projections(ir::eliminate_common_subexpressions(graph))));
  choose_stored(graph, exposer.stored);

  std::vector<Derivation> derivations;
  std::map<std::tuple<std::string, std::vector<int>, ParameterKind>, Value> known;
  for (const auto& [value, kind] : exposer.stored) {
    Derivation derivation = derivation_of(graph, value);
    const ir::Type type = graph.type(value);
    const auto [same, is_new] = known.try_emplace({print(derivation.graph), derivation.inputs, kind}, value);
    if (!is_new) {
      graph.nodes[value] = {.op = Op::reshape, .operands = {same->second}, .type = type};
      continue;
    }
    const auto position = static_cast<int>(graph.parameters.size());
    graph.nodes[value] = {.op = Op::parameter, .type = type, .attributes = {.position = position}};
    graph.parameters.push_back({value, fmt::format("derived{}", position), ir::contiguous_strides(type.shape), kind});
    derivations.push_back(std::move(derivation));
  }
  for (ir::Parameter& parameter : graph.parameters) {
    if (parameter.kind == ParameterKind::constant) parameter.kind = ParameterKind::variable;
  }
  graph = ir::remove_dead_code(graph);
  return derivations;
}

}  // namespace braze::fusion
