// The last choices for a GPU's kernel, which are written into it. Code generation makes none.
#pragma once
#include "fusion/target.hpp"
#include "ir/kernel/kernel.hpp"

namespace braze::fusion {

/// Threads, teams or tiles, and then the steps below in their order.
void schedule_for_gpu(ir::Kernel& kernel, const Target& target, bool stops_on_failure);

/// A body, and the axis along which neighbouring threads run it.
struct Run {
  ir::Axis* axis;
  ir::Block* body;
};

/// Has each thread take several neighbours, and move them in one access.
void pack_runs(ir::Kernel& kernel, std::span<const Run> runs, bool may_skew);

/// Chooses the size of a team, shares its loops out, and joins each reduction once, after its outermost loop.
void form_teams(ir::Kernel& kernel, const GpuTuning& tuning);

/// Where many points of the grid combine into the same elements, a block takes many of them. It combines in each
/// thread, then across its warps, and only then atomically.
void sum_in_blocks(ir::Kernel& kernel, const GpuTuning& tuning);

/// Moves scratch to registers if each thread reads only what it has written.
void place_in_registers(ir::Kernel& kernel);

/// Between the statements of a team that pass values through other scratch.
void place_barriers(ir::Kernel& kernel);

}  // namespace braze::fusion
