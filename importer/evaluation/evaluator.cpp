#include "importer/evaluation/evaluator.hpp"

#include "importer/evaluation/call.hpp"
#include "ir/text/text.hpp"

namespace braze::importer {

Evaluator::Evaluator(const Model& model) : model_(model), values_(model.literals.size()) {
  for (size_t i = 0; i < values_.size(); ++i) {
    if (model.literals[i]) values_[i] = model.literals[i].get();
  }
}

void Evaluator::run(const Node& node) try {
  Values made = node.run(Call(node, *this)).values;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] == left_out) continue;
    if (i >= made.size()) support::fail("it has {} outputs, and no output {}", made.size(), i);
    values_[node.outputs[i]] = std::move(made[i]);
  }
} catch (const Error& error) {
  support::fail("{}{}: {}", node.op, node.name.empty() ? "" : ' ' + ir::quote(node.name), error.what());
}

Values Evaluator::run(const Graph& graph, const Values& inputs) {
  if (inputs.size() != graph.inputs.size())
    support::fail("its graph takes {} inputs, and is given {}", graph.inputs.size(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].exists() || !model_.literals[graph.inputs[i]]) values_[graph.inputs[i]] = inputs[i];
  }
  for (const Node& node : graph.nodes) {
    run(node);
    for (const int value : node.last_uses) {
      if (!model_.literals[value]) values_[value] = {};
    }
  }
  Values outputs;
  outputs.reserve(graph.outputs.size());
  for (const int value : graph.outputs) outputs.push_back(value == left_out ? Value() : values_[value]);
  return outputs;
}

void Evaluator::keep_sizes_known(const Graph& graph) {
  for (const int value : graph.captures) {
    const auto* tensor = std::get_if<Tensor>(&values_[value].content);
    if (tensor == nullptr || values_[value].foreign_type != nullptr || tensor->dtype() != i64 || tensor->dim() > 1)
      continue;
    if (std::optional<Shape> sizes = detail::known_sizes(*tensor))
      values_[value] = Sizes{*std::move(sizes), tensor->dim() == 0};
  }
}

}  // namespace braze::importer
