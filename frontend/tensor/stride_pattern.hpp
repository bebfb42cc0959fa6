// How strides follow from sizes, so that one plan can serve every tensor that is laid out the same way.
#pragma once
#include "frontend/tensor/tensor_impl.hpp"

namespace braze::frontend {

/// For each dimension, the one inside it if its stride is that one's stride times its size; or one of these.
enum StrideKind : int8_t { stride_zero = -1, stride_one = -2, stride_free = -3, stride_negative = -4 };
using StridePattern = Sizes;

StridePattern stride_pattern(const Memory& memory);

/// `free_stride` makes the expression for the magnitude of a stride that follows from nothing, given its dimension.
std::vector<ir::Expr> symbolic_strides(const StridePattern& pattern, const ir::Shape& sizes,
                                       const std::function<ir::Expr(size_t)>& free_stride);

}  // namespace braze::frontend
