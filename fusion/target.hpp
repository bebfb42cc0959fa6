// All that fusion knows of the processor that will run its kernels.
#pragma once
#include <algorithm>
#include <limits>
#include <string>

#include "braze/device.hpp"
#include "fusion/gpu_tuning.hpp"
#include "ir/kernel/kernel.hpp"
#include "support/cache_line.hpp"

namespace braze::fusion {

// With less on any side, packing pairs of bf16 would take longer than their products save.
inline constexpr double shortest_side_for_pairs = 16;

/// What vectors and blocks are made to fit. The defaults describe a small laptop.
struct Cores {
  int64_t count = 4;
  int64_t vector_bytes = 32;  // what to aim for; LLVM splits vectors that are wider than the registers
  int64_t registers = 16;
  int64_t cache_bytes = 512 * 1024;  // each one's share of the L2 cache
  int64_t shared_cache_bytes = 32 << 20;
  bool streams_stores = false;   // on request; Arm's cores notice by themselves when whole lines are overwritten
  bool streams_weights = false;  // past the caches, where few rows meet them
  ir::Tile::Instruction bf16_products = ir::Tile::Instruction::multiply_add;  // the best that it has
  std::optional<ir::Tile::Instruction> byte_products = ir::Tile::Instruction::multiply_add;

  /// The width of a matmul's tile. Six rows of this leave a quarter of the registers to the factors.
  int64_t tile_vectors() const { return registers / 8; }
  int64_t panel_bytes() const { return std::max(vector_bytes * tile_vectors(), cache_line); }
};

/// The defaults describe a CPU.
struct Target {
  /// How threads combine into the same elements.
  enum class Accumulation : uint8_t {
    private_copies,   // which are merged in order
    atomics,          // in any order
    integer_atomics,  // likewise, but floats are combined only in an order that the kernel fixes
  };

  Device::Kind kind = Device::Kind::cpu;  // picks the scheduler; all else asks for what it needs to know
  Cores cores{};
  GpuTuning gpu{};
  /// A nominal vector. Only the ranking of costs matters, and it is the same on wider machines.
  double lanes = 8;
  /// Half the L2 cache of a small core, which leaves the rest to the rows that stream through.
  double most_scratch_bytes = 256 * 1024;
  /// Fewer points than this leave the cores of even a laptop idle.
  double fewest_grid_points = 8;
  /// Even so, to share out less of a point's work would cost more launches than it saves. A row that is reduced and
  /// then used saves the most.
  double most_unshared_work = 0, longest_unshared_row = 0;
  /// The lanes that share a long row, if they are threads.
  int64_t team_lanes = 0;
  /// A grid with fewer points leaves lanes idle if it is what they share.
  double fewest_points_across_lanes = 0;
  /// Work on this many elements takes microseconds and stays in cache, so neither threads nor strides matter to it.
  int64_t small_domain = 1 << 16;
  /// A walk down a column touches a cache line, and often a page, per row. This many lines still fit in L1.
  double longest_column = 512;
  /// With this many columns, their length does not matter.
  double ample_columns = std::numeric_limits<double>::infinity();
  /// Iterations that a grid accumulator gathers in registers before it touches memory. Along a row, enough to hide the
  /// reduction across lanes. Down columns, as many rows as hardware prefetchers follow at once.
  int64_t row_block = 4096, column_block = 8;
  /// Of a tile of attention's weights. With 64 features, each factor fills half of L1.
  int64_t attention_rows = 64, attention_columns = 64;
  /// In bytes. Code is as quick on a buffer that is moved by a multiple of this.
  int64_t alignment = 1;

  Accumulation accumulation = Accumulation::private_copies;
  /// It transposes and interleaves vectors in registers.
  bool shuffles_vectors = true;
  bool scans_across_lanes = false;
  /// Scratch lies in the same caches as all else, so a copy gains only a better layout. Else it is scarce and quick.
  bool scratch_is_cached = true;
  /// Large contractions run between kernels, and are not tiled inside one.
  bool has_matmul_routine = false;
  /// Likewise convolutions, whose patches would be stored for that otherwise.
  bool has_convolution_routine = false;
  bool has_tensor_cores = false;
  /// Each load and store is held to its tensor's extent.
  bool checks_bounds = false;

  /// Whether threads must not combine into one element at once in this way.
  bool depends_on_order(ir::Combine how, DType dtype) const;
};

Target gpu_target(bool is_deterministic, const GpuTuning& tuning = {});

/// Equal for equal targets and for no others.
std::string to_string(const Target& target);

}  // namespace braze::fusion
