#pragma once
#include "fusion/problems/batch.hpp"

namespace braze::fusion {

// In ir::cost_of units. LLVM takes about a second over this much.
inline constexpr int64_t largest_problem_cost = 12000;

/// What it takes to do a node for one problem.
struct Fit {
  enum class Need : uint8_t { nothing, registers, memory };

  std::vector<Need> operands{};  // memory if it reads other problems' elements, or rows by the step of a loop
  int64_t cost = 0;
  int nodes = 1;
};

/// Nothing unless each problem can do its part of the node alone. Sources, views and `result` nodes are not asked.
std::optional<Fit> find_fit(const ir::Graph& graph, const ir::Node& node, const Batch& batch);

/// That of a check is its operand's, and that of a write its value's.
const ir::Type& domain_of(const ir::Graph& graph, const ir::Node& node);

/// What is uniform is done by the first problem, so it needs one.
bool may_be_empty(const Batch& batch);

}  // namespace braze::fusion
