// The derivatives of the primitives. They are written with operators, so they have derivatives in turn.
#pragma once
#include "frontend/autodiff/backward.hpp"

namespace braze::frontend {

/// One node of the forward pass, and the cotangent of its value.
struct Pull {
  const ir::Node& node;
  const Tensors& operands;
  const Tensor& result;
  const Tensor& cotangent;
};

/// The cotangent of one operand. An undefined one is zero.
Tensor pull_through_elementwise(const Pull& pull, size_t operand);
Tensor pull_through_indexing(const Pull& pull, size_t operand);  // views too
Tensor pull_through_reduction(const Pull& pull, size_t operand);
Tensor pull_through_product(const Pull& pull, size_t operand);

struct ControlPull {
  ir::Value control;
  const Tensors& operands;
  const std::vector<bool>& active;  // the operands that need a cotangent
  const Tensors& cotangents;        // of its first results
  Purpose purpose;
};
/// The cotangents of all operands.
Tensors pull_through_control(const ControlPull& pull);

}  // namespace braze::frontend
