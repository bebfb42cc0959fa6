// Finds the contractions that are convolutions, or the gradients of their filters, from how their factors are indexed.
#pragma once
#include "fusion/stages/product_calls.hpp"

namespace braze::fusion {

/// With both operands and the result of this dtype.
std::optional<ProductCall> find_convolution(const ir::Graph& graph, const ir::Node& contraction, DType dtype);

}  // namespace braze::fusion
