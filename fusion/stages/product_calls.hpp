// A contraction as the call of a routine, which also adds the bias and rounds where it can.
#pragma once
#include "fusion/stages/matrices.hpp"
#include "fusion/target.hpp"

namespace braze::fusion {

struct ProductCall {
  std::vector<Factor> operands;
  ir::View result;  // its array is left to the caller
  std::optional<ir::Convolution> convolution{};
  std::vector<ir::Expr> layout{};  // the strides that the result's array needs, unless it is contiguous
};

/// The nodes from a contraction to `last`, between which nothing else is used: reshapes, perhaps a sum, and perhaps a
/// rounding to 16 bits.
struct Epilogue {
  ir::Value product, last;
  ir::Value addend = ir::no_value;
};

std::optional<Epilogue> find_epilogue(const ir::Graph& graph, std::span<const int> uses, ir::Value last);

/// Nothing if no routine does this epilogue. An empty one is always done. A result that has an array already must be
/// contiguous.
std::optional<ProductCall> describe_product(const ir::Graph& graph, const Epilogue& epilogue, const Target& target,
                                            bool has_array);

}  // namespace braze::fusion
