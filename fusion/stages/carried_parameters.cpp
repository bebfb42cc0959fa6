#include "fusion/stages/carried_parameters.hpp"

namespace braze::fusion {

using ir::Op;
using ir::Value;

// Nothing else may need the old values, and no check may fail once the first has changed. A custom operator answers for
// what it has done before it throws, but a loop must not be left half done by one.
std::map<Value, Value> find_carried_parameters(const ir::Graph& graph, const std::vector<int>& uses) {
  Value last_check = ir::no_value;
  Value last_custom = ir::no_value;
  for (Value value = 0; value < graph.size(); ++value) {
    const ir::Node& node = graph[value];
    if (ir::is_check(node.op) || (!node.regions.empty() && node.op != Op::custom && has_effect(node)))
      last_check = value;
    if (node.op == Op::custom) last_custom = value;
  }
  auto carried_operand = [&](Value value) {
    if (graph[value].op != Op::result) return ir::no_value;
    const Value control = graph[value].operands[0];
    const int position = graph[value].attributes.position;
    const bool is_safe = control > last_check && (graph[control].op == Op::custom || control > last_custom);
    return is_safe && position < graph[control].attributes.carried ? graph[control].operands[position] : ir::no_value;
  };

  std::map<Value, Value> found;
  for (const ir::Node& write : graph.nodes) {
    if (write.op != Op::write || graph[write.operands[0]].op != Op::parameter) continue;
    const Value parameter = write.operands[0];
    Value source = carried_operand(write.operands[1]);
    while (source != ir::no_value && uses[source] == 1) source = carried_operand(source);
    const bool is_dense = graph.parameters[graph.parameter_position(parameter)].strides ==
                          ir::contiguous_strides(graph.type(parameter).shape);
    if (source == parameter && uses[parameter] == 2 && is_dense) found[write.operands[1]] = parameter;
  }
  return found;
}

}  // namespace braze::fusion
