#pragma once
#include "frontend/tracing/primitives.hpp"

namespace braze::frontend {

/// Adaptive pooling of the last dimensions to these sizes: the mean for `add`, or the maximum.
Tensor pool_to_sizes(ir::Combine how, const Tensor& x, const Shape& sizes);

}  // namespace braze::frontend
