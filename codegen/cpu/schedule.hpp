// How a kernel is laid out on a CPU. The emitter and the runtime both work from this, and it needs no LLVM.
#pragma once
#include "codegen/cpu/target.hpp"
#include "ir/kernel/kernel.hpp"

namespace braze::codegen::cpu {

/// Runs tasks [begin, end). `buffers` has an address for each of the kernel's buffers, scratch included.
using KernelFunction = void (*)(void* const* buffers, const int64_t* scalars, int64_t begin, int64_t end);

/// A task is one tile of the grid. The expressions are in the kernel's scalars.
struct Schedule {
  int width = 1;               // lanes in a vector
  std::vector<int64_t> tiles;  // for each axis of the grid
  int grid_parts = 1;          // vectors in flight along the grid's lane axis, if it has one
  int scratch_lanes = 1;       // grid points that hold scratch at one time

  ir::Expr tasks;
  ir::Expr work;  // in simple instructions, as if no vectors were used
};

Schedule make_schedule(const ir::Kernel& kernel, const Target& target);
/// What the runtime and the code must agree on, and the kernel's text does not settle.
std::string to_string(const Schedule& schedule);

/// The extent of a block is largest in the first one.
ir::Expr at_most(const ir::Expr& extent);

/// The length of the code, with each loop's body counted once.
int static_cost(const ir::Block& body);

/// How many vectors to keep in flight through `body`, to hide the latency of its arithmetic.
int parts_for(const ir::Block& body, const Target& target, int width);

/// Whether a serial loop is so short that its branch would cost as much as its body.
bool is_unrolled(const ir::Axis& axis, const ir::Block& body);

/// Whether the loop and the one across lanes that is its body should run in squares, which transpose its loads.
bool is_transposing_nest(const ir::Statement& loop, int width);

}  // namespace braze::codegen::cpu
