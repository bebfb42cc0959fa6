// How a kernel's work is shared out, which its code and its launch must agree on. Expressions are in its scalars.
#pragma once
#include <algorithm>

#include "braze/dtype.hpp"
#include "ir/expr/expr.hpp"

namespace braze::ir {

/// A task is one tile of the grid.
struct CpuSchedule {
  int width = 1;               // lanes in a vector
  std::vector<int64_t> tiles;  // for each axis of the grid
  int scratch_lanes = 1;       // grid points that hold scratch at one time
  Expr tasks;
  Expr work;         // in simple instructions, as if no vectors were used
  Expr spare_bytes;  // of the shared cache, after one launch
};

inline constexpr int warp = 32;
/// So that a step of the whole grid is well within 32 bits. Threads loop where there is more work.
inline constexpr int64_t most_blocks = 1 << 18;
/// In bytes, of one thread.
inline constexpr int64_t widest_access = 16;
/// Of the 48 KB that a block can have, since its reductions need a little.
inline constexpr int64_t shared_bytes = 47 * 1024;

/// How a block holds a tile for the tensor cores. Groups of four threads take its rows in turn, and within a row they
/// take pairs of neighbours in turn. That is the layout of `mma.m16n8k16`, for its result and its first factor alike.
struct Fragments {
  static constexpr int team = 128, threads_in_row = 4, pack = 2;
  static constexpr int rows_in_thread = 2, rows = team / threads_in_row * rows_in_thread;
  static constexpr int side = 16;  // what columns and depths are padded to

  static int64_t padded(int64_t length) { return (length + side - 1) / side * side; }
  static int registers(int64_t columns) { return static_cast<int>(padded(columns)) / threads_in_row * rows_in_thread; }
};

struct GpuSchedule {
  enum class Form : uint8_t {
    threads,  // a thread for each point of the grid
    teams,    // part of a warp, a warp or a block for each, which shares out its loops
    tiles,    // a block for each square of two axes, so that some loads can be transposed in shared memory
  };
  static constexpr const char *plain_entry = "kernel", *packed_entry = "packed_kernel";

  Form form = Form::threads;
  int block = 256;
  int team = 1;
  std::vector<int> tiled_axes;  // of the grid; the second is its last
  Expr tasks;                   // for a thread, a team or a block each
  /// Packs start where those of this buffer are aligned, and so before the first element. Else they start at that.
  int skewed_by = -1;

  /// If this is over 1 there is a second entry point, which takes all packs for whole and aligned. That needs aligned
  /// buffers, and these `multiples` of it.
  int pack = 1;
  std::vector<Expr> multiples;
  std::vector<int> packed_buffers;
  Expr packed_tasks;

  bool scratch_is_on_chip = true;  // else the launch gives it an instance for every thread or team
  bool takes_table = false;        // of arguments, in device memory, since they exceed CUDA's limit
  bool stops_on_failure = false;   // it writes to the caller's tensors, which it must not once a check has failed

  int64_t tasks_per_block() const { return form == Form::tiles ? 1 : block / team; }
  bool cuts(int axis) const { return std::ranges::count(tiled_axes, axis) > 0; }
};

/// The elements from one instance of a team's scratch to the next, so that each is aligned for packs.
Expr scratch_pitch(const Expr& elements, DType dtype);

}  // namespace braze::ir
