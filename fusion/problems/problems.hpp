// Batches of small problems: matrices, or the states of loops. Each problem takes a lane, or a GPU's thread, and each
// of its elements a register. Stages cannot do that, since every value that two of them share is an array.
#pragma once
#include "fusion/loops/loop_nests.hpp"

namespace braze::fusion {

/// The regions that hold such work, and the batch of each.
using ProblemRegions = std::vector<std::pair<ir::Region, ir::Shape>>;

/// Moves the work that gains from it into `call` nodes. It does not enter the regions of what it leaves.
ProblemRegions outline_problems(ir::Graph& graph);

/// The function of one such region, whose kernel it adds to `nests`.
ir::Function write_problems(const ir::Graph& region, const ir::Shape& batch, const Target& target,
                            std::vector<LoopNests>& nests);

}  // namespace braze::fusion
