// A graph on its way to a plan.
#pragma once
#include "fusion/constants/constants.hpp"
#include "fusion/legalize/legalize.hpp"
#include "fusion/loops/loop_nests.hpp"

namespace braze::fusion {

/// What becomes one function of the plan.
struct Unit : Outline {
  Stages stages{};
  Grouping grouping{};
  std::vector<std::vector<ir::Value>> nodes{};  // that each step computes
};

/// Each pass reads and fills the fields of its level, in this order.
struct Program {
  Target target;
  ir::Graph graph;
  std::vector<Derivation> derivations{};  // of its last parameters
  std::vector<Unit> units{};
  std::vector<LoopNests> nests{};  // for each launch, until it has a kernel
  ir::Plan plan{};
};

}  // namespace braze::fusion
