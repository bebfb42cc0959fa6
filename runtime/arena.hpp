#pragma once
#include "fusion/program.hpp"

namespace braze::runtime {

/// Where a program's temporaries live. Those that are never in use at the same time share a slot.
struct Arena {
  std::vector<ir::Expr> slot_bytes;
  std::vector<int> slots;  // for each array; -1 unless it is a temporary that some step touches
};

Arena plan_arena(const fusion::Program& program);

}  // namespace braze::runtime
