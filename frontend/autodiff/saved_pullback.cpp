// Outside `jit`, the trace of a `vjp` ends before its pullback is called. So the backward pass is traced at once, and
// cut out as a graph of its own. What it needs of the forward pass is returned with the results.
#include "frontend/autodiff/saved_pullback.hpp"

#include <map>

#include "braze/ops.hpp"
#include "frontend/autodiff/seeds.hpp"
#include "frontend/tensor/door/door.hpp"
#include "frontend/tracing/regions.hpp"

namespace braze::frontend {

using ir::Value;

/// Its parameters are the cotangents, and then the residuals.
struct Backward {
  ir::Graph graph;
  size_t cotangents = 0;
  std::vector<bool> has_gradient;  // for each leaf
  std::vector<GradientMark> marks;

  Tensors replay(const Tensors& residuals, const Shape& symbols, const Tensors& given) const {
    const auto sized = std::make_shared<ir::Graph>(graph);
    ir::substitute_symbols(*sized, [&](const ir::Atom& symbol) { return to_expr(symbols[symbol.id]); });
    auto type_at = [&](size_t position) { return sized->type(sized->parameters[position].value); };
    for (size_t i = 0; i < residuals.size(); ++i)
      support::ensure(residuals[i].shape() == to_dims(type_at(cotangents + i).shape), "a residual has another shape");
    Tensors zeros;
    for (size_t i = 0; i < cotangents; ++i) zeros.push_back(zeros_of(type_at(i)));
    Tensors arguments = fit_seeds("vjp", "cotangent", given, zeros);
    for (size_t i = 0; i < cotangents; ++i) {
      if (!arguments[i].defined()) arguments[i] = zeros[i];
    }
    arguments.insert(arguments.end(), residuals.begin(), residuals.end());

    const Tensors found = frontend::replay(sized, arguments);
    Tensors gradients;
    auto next = found.begin();
    for (size_t i = 0; i < has_gradient.size(); ++i) {
      gradients.push_back(has_gradient[i] ? *next++ : Tensor());
      if (has_gradient[i]) resolve(gradients.back()).gradient = marks[i];
    }
    return gradients;
  }
};

namespace {

/// Views and constants cost nothing to make again, and could be far larger than what they are made of.
bool is_made_again(const ir::Node& node) {
  return category(node.op) == ir::Category::view || category(node.op) == ir::Category::source;
}

}  // namespace

detail::LeafFunction make_pullback(std::shared_ptr<const Backward> backward, Tensors residuals, Shape symbols) {
  return [backward = std::move(backward), residuals = std::move(residuals),
          symbols = std::move(symbols)](const Tensors& cotangents) {
    auto define = [](const auto& pass, const auto&... args) { return pass->replay(args...); };
    auto body = [&] { return enter("vjp", define, backward, residuals, symbols, cotangents); };
    return detail::in_a_trace("vjp", body, backward.get());
  };
}

}  // namespace braze::frontend

void braze::detail::save_pullback(const Tensor& handle, const Tensors& results) {
  using namespace frontend;
  if (is_checking()) {
    auto define = [](const Functions&, const auto&... args) { save_pullback(args...); };
    return enter_with("vjp", {}, Runs::once, define, handle, results);
  }
  Trace& trace = *Trace::current();
  const ir::Graph& whole = trace.graph();
  Backward backward{.graph = {}, .cotangents = results.size(), .has_gradient = {}, .marks = {}};
  std::map<Value, Value> renamed;
  Tensors placeholders;
  for (const Tensor& result : results) {
    const Value value = value_of(placeholders.emplace_back(result.defined() ? zeros_like(result) : zeros({}, {i64})));
    renamed[value] = backward.graph.add_parameter("cotangent", whole.type(value));
  }
  const Value begin = whole.size();
  std::vector<Value> ends;
  for (const Tensor& gradient : call_pullback(handle, placeholders)) {
    backward.has_gradient.push_back(gradient.defined());
    backward.marks.push_back(mark_of(gradient));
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
      renamed[value] = backward.graph.add(std::move(node));
    } else {
      renamed[value] = backward.graph.add_parameter("residual", node.type);
      saved.residuals.push_back(value);
    }
  }
  for (const Value end : ends) backward.graph.results.push_back(renamed.at(end));
  saved.backward = std::make_shared<const Backward>(std::move(backward));
  trace.tape().saved_pullback = std::move(saved);
}
