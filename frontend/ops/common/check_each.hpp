// A check that names the position of an element that fails, counted through the dimensions of `vmap` too.
#pragma once
#include "frontend/tracing/primitives.hpp"

namespace braze::frontend {

/// A `{}` in the message stands for the position.
void check_each(const Tensor& condition, std::string otherwise);

/// It is a `check_index` that lets only -1 pass, and this is its operand.
Tensor failing_positions(const Tensor& condition);
bool is_check_each(const ir::Node& node);

}  // namespace braze::frontend
