// Primitives outside `jit`: each runs at once, as a graph of one node whose sizes are symbols.
#pragma once
#include "frontend/tensor/tensor_impl.hpp"

namespace braze::frontend {

/// The sizes in `node` are constants, and its operands are left empty. Returns null for an effect.
std::shared_ptr<TensorImpl> run_at_once(ir::Node node, std::span<const TensorImpl* const> operands);

}  // namespace braze::frontend
