#include "fusion/stages/versions.hpp"

#include <algorithm>

namespace braze::fusion {

using ir::Op;
using ir::Value;

namespace {

// Fewer updates, as of a `cat` or of padding, are better computed by their readers, with a test for each.
constexpr int longest_inlined_chain = 16;

}  // namespace

Versions::Versions(const ir::Graph& graph)
    : graph_(graph),
      uses_(ir::count_uses(graph)),
      last_uses_(graph.nodes.size(), ir::no_value),
      deadlines_(graph.nodes.size(), graph.size()) {
  for (Value value = 0; value < graph.size(); ++value) {
    const ir::Node& node = graph[value];
    const bool shows_all = category(node.op) == ir::Category::view && node.op != Op::slice;
    bases_.push_back(shows_all ? bases_[node.operands[0]] : value);
    chain_lengths_.push_back(node.op == Op::update || node.op == Op::scatter ? chain_lengths_[node.operands[0]] + 1
                                                                             : 0);
    for (const Value operand : node.operands) last_uses_[bases_[operand]] = value;
  }
  for (const Value result : graph.results) last_uses_[bases_[result]] = graph.size();
}

bool Versions::ends_long_chain(Value value) const { return chain_lengths_[value] > longest_inlined_chain; }

// What else reads the operand then has to be stored in time, which only a long chain repays.
bool Versions::overwrite(Value operand, Value user, bool is_in_long_chain) {
  const auto reads = std::ranges::count(graph_[user].operands, operand, [&](Value each) { return bases_[each]; });
  if (uses_[operand] > 1 && !(is_in_long_chain && last_uses_[operand] == user && reads == 1)) return false;
  deadlines_[operand] = user;
  return true;
}

Value Versions::deadline_of(Value value) const {
  Value first = graph_.size();
  if (bases_[value] != value) return first;
  for (const Value operand : graph_[value].operands) {
    if (const Value deadline = deadlines_[bases_[operand]]; deadline != value) first = std::min(first, deadline);
  }
  return first;
}

// Nothing else may need the old values, and no check may fail once the first has changed. A custom operator answers for
// what it has done before it throws, but a loop must not be left half done by one.
std::map<Value, Value> Versions::find_carried_parameters() const {
  Value last_check = ir::no_value;
  Value last_custom = ir::no_value;
  for (Value value = 0; value < graph_.size(); ++value) {
    const ir::Node& node = graph_[value];
    if (ir::is_check(node.op) || (!node.regions.empty() && node.op != Op::custom && has_effect(node)))
      last_check = value;
    if (node.op == Op::custom) last_custom = value;
  }
  auto carried_operand = [&](Value value) {
    if (graph_[value].op != Op::result) return ir::no_value;
    const Value control = graph_[value].operands[0];
    const int position = graph_[value].attributes.position;
    const bool is_safe = control > last_check && (graph_[control].op == Op::custom || control > last_custom);
    return is_safe && position < graph_[control].attributes.carried ? graph_[control].operands[position] : ir::no_value;
  };

  std::map<Value, Value> found;
  for (const ir::Node& write : graph_.nodes) {
    if (write.op != Op::write || graph_[write.operands[0]].op != Op::parameter) continue;
    const Value parameter = write.operands[0];
    Value source = carried_operand(write.operands[1]);
    while (source != ir::no_value && uses_[source] == 1) source = carried_operand(source);
    const bool is_dense = graph_.parameters[graph_.parameter_position(parameter)].strides ==
                          ir::contiguous_strides(graph_.type(parameter).shape);
    if (source == parameter && uses_[parameter] == 2 && is_dense) found[write.operands[1]] = parameter;
  }
  return found;
}

}  // namespace braze::fusion
