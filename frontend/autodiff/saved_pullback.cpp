// Outside `jit`, the trace of a `vjp` ends before its pullback is called. So the backward pass is traced at once, and
// cut out as a graph of its own. What it needs of the forward pass is returned with the results.
#include <map>

#include "braze/detail/differentiation.hpp"
#include "braze/ops.hpp"
#include "frontend/autodiff/seeds.hpp"
#include "frontend/control/regions.hpp"

namespace braze::detail {

using namespace frontend;
using ir::Value;

namespace {

/// Its parameters are the cotangents, and then the residuals.
struct Backward {
  std::shared_ptr<ir::Graph> graph = std::make_shared<ir::Graph>();
  size_t cotangents = 0;
  std::vector<bool> has_gradient, is_unused;  // for each leaf

  Tensors replay(const Tensors& residuals, const Tensors& given) const {
    Tensors zeros;
    for (const ir::Parameter& each : std::span(graph->parameters).first(cotangents))
      zeros.push_back(zeros_of(graph->type(each.value)));
    Tensors arguments = fit_seeds("vjp", "cotangent", given, zeros);
    for (size_t i = 0; i < cotangents; ++i) {
      if (!arguments[i].defined()) arguments[i] = zeros[i];
    }
    arguments.insert(arguments.end(), residuals.begin(), residuals.end());

    const Tensors found = frontend::replay(graph, arguments);
    Tensors gradients;
    auto next = found.begin();
    for (size_t i = 0; i < has_gradient.size(); ++i) {
      gradients.push_back(has_gradient[i] ? *next++ : Tensor());
      if (is_unused[i]) resolve(gradients.back()).is_unused_gradient = true;
    }
    return gradients;
  }
};

/// Views and constants cost nothing to make again, and could be far larger than what they are made of.
bool is_made_again(const ir::Node& node) {
  return category(node.op) == ir::Category::view || category(node.op) == ir::Category::source;
}

}  // namespace

SavedPullback save_pullback(const LeafFunction& pullback, const Tensors& results) {
  Trace& trace = *Trace::current();
  const ir::Graph& whole = trace.graph();
  Backward backward{.cotangents = results.size(), .has_gradient = {}, .is_unused = {}};
  std::map<Value, Value> renamed;
  Tensors placeholders;
  for (const Tensor& result : results) {
    const Value value = value_of(placeholders.emplace_back(result.defined() ? zeros_like(result) : zeros({}, {i64})));
    renamed[value] = backward.graph->add_parameter("cotangent", whole.type(value));
  }
  const Value begin = whole.size();
  std::vector<Value> ends;
  for (const Tensor& gradient : pullback(placeholders)) {
    backward.has_gradient.push_back(gradient.defined());
    backward.is_unused.push_back(is_marked_unused(gradient));
    if (gradient.defined()) ends.push_back(value_of(gradient));
  }

  std::vector<bool> is_needed(whole.size());
  for (const Value end : ends) is_needed[end] = true;
  auto is_copied = [&](Value value) {
    const ir::Node& node = whole[value];
    const Value made_at = node.op == ir::Op::result ? node.operands[0] : value;
    return node.op != ir::Op::parameter && (made_at >= begin || is_made_again(node));
  };
  for (Value value = whole.size(); value-- > 0;) {
    if (value >= begin && whole[value].op == ir::Op::fence) is_needed[value] = true;
    if (!is_needed[value] || !is_copied(value)) continue;
    for (const Value operand : whole[value].operands) is_needed[operand] = true;
  }
  SavedPullback saved;
  for (Value value = 0; value < whole.size(); ++value) {
    if (!is_needed[value] || renamed.contains(value)) continue;
    ir::Node node = whole[value];
    if (is_copied(value)) {
      for (Value& operand : node.operands) operand = renamed.at(operand);
      renamed[value] = backward.graph->add(std::move(node));
    } else {
      renamed[value] = backward.graph->add_parameter("residual", node.type);
      saved.residuals.push_back(trace.wrap(value));
    }
  }
  for (const Value end : ends) backward.graph->results.push_back(renamed.at(end));
  saved.replay = [kept = std::make_shared<const Backward>(std::move(backward))](const Tensors& residuals,
                                                                                const Tensors& cotangents) {
    return in_a_trace("vjp", [&] { return kept->replay(residuals, cotangents); });
  };
  return saved;
}

}  // namespace braze::detail
