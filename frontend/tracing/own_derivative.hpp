// For operators whose parts have a derivative that is unstable, slow, or not PyTorch's at a corner.
#pragma once
#include "frontend/tracing/primitives.hpp"

namespace braze::frontend {

bool is_differentiating();

/// The present value of a tensor in the trace.
ir::Value value_of(const Tensor& x);
/// A new node with the same value, so that its cotangent can be told from that of `x`.
Tensor placeholder_for(const Tensor& x);

/// A rule as a function of one list, which the door can call, and back.
std::function<Tensors(const Tensors&)> as_function(Rule rule, size_t inputs);
Rule as_rule(std::function<Tensors(const Tensors&)> function);

/// As a `Rule` for one result. It may give fewer cotangents than there are inputs, and the rest are then only saved for
/// it. It must capture no tensor.
using SingleRule = std::function<Tensors(const Tensor& cotangent, const Tensors& inputs, const Tensor& result)>;
/// `result`, which is a new tensor, with that derivative.
Tensor with_derivative(const Tensor& result, std::initializer_list<Tensor> inputs, const SingleRule& rule);
/// The same for a view. Once its storage is written, the view has the derivative of its steps again.
void set_derivative_of_view(const Tensor& view, const Tensor& base, const SingleRule& rule);

/// For an elementwise function of `x` alone, which is analytic if that is complex. `slope` gets `x` and the result.
Tensor with_slope(const Tensor& result, const Tensor& x,
                  const std::function<Tensor(const Tensor&, const Tensor&)>& slope);

}  // namespace braze::frontend
