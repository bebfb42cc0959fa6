// The factors of a contraction as batches of strided matrices, which is what the matmul routine takes.
#pragma once
#include "ir/plan/plan.hpp"

namespace braze::fusion {

/// `view` has three dimensions, and shows a factor within the memory of `stored`. Its array is left to the caller.
struct Factor {
  ir::Value stored = ir::no_value;
  ir::View view;
  bool needs_contiguous = false;  // which a parameter may not be
};

/// Looks through views, and through widening from a 16-bit float that both factors share, as far as strides can follow.
std::array<Factor, 2> find_factors(const ir::Graph& graph, const ir::Node& contraction);

}  // namespace braze::fusion
