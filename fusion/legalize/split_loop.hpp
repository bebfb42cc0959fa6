// A step of a recurrence is often too short for threads to share. If the rows of its batch never meet, each core can
// take some of them through all the steps, and wait for no other.
#pragma once
#include <optional>

#include "fusion/target.hpp"
#include "ir/plan/plan.hpp"

namespace braze::fusion {

struct SplitBody {
  ir::RowSplit split;
  std::vector<ir::Graph> bodies;  // for the longest share of the rows, and then for the shortest if that differs
};

/// Nothing, unless the node is a `loop` that can be split and gains from it.
std::optional<SplitBody> split_loop(const ir::Node& loop, const Target& target);

}  // namespace braze::fusion
