#include "frontend/tracing/composite.hpp"

#include "frontend/tracing/own_derivative.hpp"
#include "frontend/tracing/primitives.hpp"

namespace braze::frontend {

// A backward pass needs the values inside an operator, so nothing would be gained there.
bool marks_composites() {
  return Trace::current() != nullptr && Trace::current()->marks_composites && !is_differentiating();
}

Tensor composite(const char* name, const Tensor& result, const std::vector<std::optional<Tensor>>& operands,
                 const Shape& options) {
  if (!marks_composites() || is_weak(result)) return result;
  Trace& trace = *Trace::current();
  const ir::Value parts = value_of(result);
  ir::Node node{.op = ir::Op::composite, .operands = {parts}, .type = trace.graph().type(parts)};
  node.attributes.message = name;
  for (const ir::Expr& option : to_exprs(options)) {
    if (!option.is_constant() || !std::in_range<int>(option.constant())) return result;
    node.attributes.dims.push_back(static_cast<int>(option.constant()));
  }
  for (const std::optional<Tensor>& operand : operands)
    node.operands.push_back(
        value_of(operand ? *operand : emit(ir::Op::full, {}, boolean, {0}, {ir::Scalar().to(boolean)})));
  Layout layout = layout_of(result);
  layout.offset = 0;
  return view(trace.wrap(trace.add(std::move(node))), ir::Op::reshape, std::move(layout));
}

}  // namespace braze::frontend
