// The passes that make a plan of groups.
#pragma once
#include "fusion/program.hpp"

namespace braze::fusion {

/// A step for each group, with checks and writes kept in their order, and loop nests for those that are launches.
void make_steps(Program& program);

/// Turns each launch's loop nests into its kernel.
void make_kernels(Program& program);

/// Moves the constant part of each buffer's offsets from the kernel to its launch, so that work on different rows
/// makes equal kernels.
void hoist_offsets(Program& program);

/// Makes the checking build: each kernel learns the extent of its buffers, and gets a check that fails if it goes
/// outside one.
void check_bounds(Program& program);

void schedule_kernels(Program& program);

/// Keeps one of each set of equal kernels.
void share_kernels(Program& program);

/// Gives temporaries whose lifetimes do not meet the same memory.
void assign_slots(Program& program);

}  // namespace braze::fusion
