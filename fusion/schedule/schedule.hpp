// The last choices for a CPU's kernel, which are written into it. Code generation makes none.
#pragma once
#include "fusion/target.hpp"
#include "ir/kernel/kernel.hpp"

namespace braze::fusion {

/// Vector widths, tasks, unrolling, transposed squares, register tiles, prefetching and streaming.
void schedule_for_cpu(ir::Kernel& kernel, const Cores& cores);

/// Marks the buffers to stream, and returns the bytes that a launch leaves of the shared cache.
ir::Expr choose_streams(ir::Kernel& kernel, const Cores& cores);

/// A kernel with several loops over a row waits for memory in one, and leaves memory idle in the others. So its most
/// expensive loop prefetches what the others will touch next.
void add_prefetches(ir::Kernel& kernel);

/// The extent of a block is largest in the first one.
ir::Expr at_most(const ir::Expr& extent);

/// Marks the tests whose outcome is the same but near the ends of their axes.
void mark_interiors(ir::Kernel& kernel);

}  // namespace braze::fusion
