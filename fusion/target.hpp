// What fusion knows of the processor that will run its kernels.
#pragma once
#include <cstdint>
#include <limits>

#include "ir/graph/primitive.hpp"

namespace braze::fusion {

/// What the blocks of a matrix product are made to fit. The defaults describe a small laptop.
struct Cores {
  int64_t count = 4;
  int64_t vector_bytes = 32;
  int64_t panel_bytes = 64;          // a row of the tile that is held in registers, and at least a cache line
  int64_t cache_bytes = 512 * 1024;  // each one's share of the L2 cache
};

/// The defaults describe a CPU.
struct Machine {
  Cores cores{};
  /// A nominal vector. Only the ranking of costs matters, and it is the same on wider machines.
  double lanes = 8;
  /// Half the L2 cache of a small core, which leaves the rest to the rows that stream through.
  double most_scratch_bytes = 256 * 1024;
  /// Fewer points than this leave the cores of even a laptop idle.
  double fewest_grid_points = 8;
  /// Work on this many elements takes microseconds and stays in cache, so neither threads nor strides matter to it.
  int64_t small_domain = 1 << 16;
  /// A walk down a column touches a cache line, and often a page, per row. This many lines still fit in L1.
  double longest_column = 512;
  /// With this many columns, their length does not matter.
  double ample_columns = std::numeric_limits<double>::infinity();
  /// Iterations that a grid accumulator gathers in registers before it touches memory. Along a row, enough to hide the
  /// reduction across lanes. Down columns, as many rows as hardware prefetchers follow at once.
  int64_t row_block = 4096, column_block = 8;
  /// The rows and the columns of a tile of attention's weights. With 64 features, each factor fills half of L1.
  int64_t mixed_rows = 64, mixed_columns = 64;

  /// Such lanes can scan a row together, and their stores have no order.
  bool lanes_are_threads = false;
  /// Large contractions run between kernels, and are not tiled inside one.
  bool has_matrix_library = false;
  /// Floats are combined only in an order that the kernel fixes. A CPU does that in any case.
  bool avoids_atomic_floats = false;
  /// Each load and store is held to its tensor's extent.
  bool checks_bounds = false;

  /// Whether threads must not combine into one element at once in this way.
  bool depends_on_order(ir::Combine how, DType dtype) const {
    const bool rounds = is_floating_point(dtype) && (how == ir::Combine::add || how == ir::Combine::mul);
    return lanes_are_threads && (how == ir::Combine::set || (avoids_atomic_floats && rounds));
  }
};

inline Machine gpu_machine(bool is_deterministic) {
  return {.lanes = 32,
          .most_scratch_bytes = 48 * 1024,  // the shared memory of a block
          .fewest_grid_points = 64,         // a block for about every other multiprocessor
          .small_domain = 1 << 15,          // one block does this in about the time of a launch
          .longest_column = 64,             // a thread for each column, and each load waits for memory
          .ample_columns = 1 << 16,         // enough threads to hide that wait
          .row_block = 8192,
          .column_block = 64,  // each block of rows ends in an atomic operation
          .mixed_rows = 32,
          .mixed_columns = 16,  // with 64 features, the tiles of a backward pass fit in shared memory
          .lanes_are_threads = true,
          .has_matrix_library = true,
          .avoids_atomic_floats = is_deterministic};
}

}  // namespace braze::fusion
