// The factors of a contraction as batches of strided matrices, which is what a matrix library takes.
#pragma once
#include "fusion/program.hpp"

namespace braze::fusion {

/// `matrices` describes a factor within the memory of `stored`. Its array is left to the caller.
struct Factor {
  ir::Value stored = ir::no_value;
  Matrices matrices;
  bool needs_contiguous = false;  // which a parameter may not be
};

/// Looks through views, and through widening from a 16-bit float that both factors share, as far as strides can follow.
std::pair<Factor, Factor> find_factors(const ir::Graph& graph, const ir::Node& contraction);

}  // namespace braze::fusion
