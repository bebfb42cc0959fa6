// The derivatives of the primitives. They are written with operators, so they have derivatives in turn.
#pragma once
#include "frontend/autodiff/backward.hpp"

namespace braze::frontend {

/// One node of the forward pass, and the cotangent of its value.
struct Step {
  const ir::Node& node;
  const Tensors& operands;
  const Tensor& result;
  const Tensor& cotangent;
};

/// The cotangent of one operand. An undefined one is zero.
Tensor pull_through_elementwise(const Step& step, size_t operand);
Tensor pull_through_indexing(const Step& step, size_t operand);  // views too
Tensor pull_through_reduction(const Step& step, size_t operand);
Tensor pull_through_product(const Step& step, size_t operand);

struct ControlStep {
  ir::Value control;
  const Tensors& operands;
  const std::vector<bool>& active;  // the operands that need a cotangent
  const Tensors& cotangents;        // of its first results
  Purpose purpose;
};
/// The cotangents of all operands.
Tensors pull_through_control(const ControlStep& step);

/// The transpose of `windows_of` on a dimension of that length: adds each window to where it came from.
Tensor sum_windows(const Tensor& windows, int dim, const Dim& length, int64_t stride, int64_t dilation);

}  // namespace braze::frontend
