#include "frontend/autodiff/deferred_product.hpp"

#include "braze/ops/view.hpp"
#include "frontend/ops/common/views.hpp"

namespace braze::frontend {

using ir::Op;

std::optional<DeferredProduct> DeferredProduct::take(const Tensor& gradient, Tensors& rows) {
  constexpr int64_t fewest_elements = 1024;  // a smaller sum stays in the L1 cache, or in registers
  Trace& trace = *Trace::current();
  const ir::Graph& graph = trace.graph();
  DeferredProduct deferred;
  ir::Value value = value_of(gradient);
  for (; graph[value].op == Op::permute || graph[value].op == Op::reshape || graph[value].op == Op::cast;
       value = graph[value].operands[0])
    deferred.steps_.push_back(graph[value]);
  const ir::Node product = graph[value];
  auto elements = [&](ir::Value each) { return show(to_dim(graph.type(each).elements())); };
  if (product.op != Op::contract || product.attributes.batch != 0 || !is_floating_point(product.type.dtype) ||
      elements(value) < std::max(elements(product.operands[0]) + elements(product.operands[1]), fewest_elements))
    return std::nullopt;

  deferred.first_row_ = rows.size();
  deferred.summed_ = product.attributes.summed;
  deferred.dtype_ = product.type.dtype;
  for (const ir::Value factor : product.operands) {
    const ir::Value base = ir::view_chain(graph, factor).back();
    const DType stored = graph.type(is_widening(graph, base) ? graph[base].operands[0] : base).dtype;
    rows.push_back(cast(trace.wrap(factor), stored));
  }
  Tensor& left = rows[deferred.first_row_];
  left = movedim(left, dims_between(left.dim() - deferred.summed_, left.dim()), dims_between(0, deferred.summed_));
  return deferred;
}

Tensor DeferredProduct::sum(const Tensors& stacks) const {
  Trace& trace = *Trace::current();
  const Tensor left = cast(stacks[first_row_], dtype_);
  const Tensor turned = movedim(left, dims_between(0, summed_ + 1), dims_between(left.dim() - summed_ - 1, left.dim()));
  ir::Value value = value_of(contract(turned, cast(stacks[first_row_ + 1], dtype_), 0, summed_ + 1));
  for (ir::Node step : std::views::reverse(steps_)) {
    step.operands = {value};
    value = trace.graph().add(std::move(step));
  }
  return trace.wrap(value);
}

}  // namespace braze::frontend
