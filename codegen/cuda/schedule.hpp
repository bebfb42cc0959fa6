// How a kernel's work is shared among the threads of a GPU. The emitter and the launch both follow it.
#pragma once
#include <set>

#include "ir/kernel/kernel.hpp"

namespace braze::codegen::cuda {

inline constexpr int warp = 32;
/// So that a step of the whole grid is well within 32 bits. Threads loop where there is more work.
inline constexpr int64_t most_blocks = 1 << 18;

struct Schedule {
  enum class Form : uint8_t {
    threads,  // a thread for each point of the grid
    teams,    // a warp or a block for each, which shares out the loops that are across lanes
    tiles,    // a block for each square of two axes, so that some loads can be transposed in shared memory
  };

  Form form = Form::threads;
  int block = 256;
  int team = 1;
  int transposed_axis = -1;  // of the tiles: the other one than the last of the grid
  ir::Expr tasks;            // for a thread, a team or a block each, with no packing

  /// A second entry point moves this many neighbours at once. It needs `is_packable`.
  int pack = 1;
  std::set<int> packed_axes;
  std::vector<ir::Expr> multiples;  // of the pack
  std::set<int> packed_buffers;

  /// Else the launch gives each scratch buffer an instance for every thread or team.
  bool scratch_is_on_chip = true;
  /// Arguments that exceed CUDA's limit come in a table in device memory.
  bool takes_table = false;

  int64_t tasks_per_block() const { return form == Form::tiles ? 1 : block / team; }
  /// Whether that axis of the kernel's grid is one of the two of the tiles.
  bool cuts(const ir::Kernel& kernel, const ir::Axis& axis) const {
    return transposed_axis >= 0 && (axis.id == transposed_axis || &axis == &kernel.grid.back());
  }
};

Schedule make_schedule(const ir::Kernel& kernel);

/// The elements from one instance of a team's scratch to the next, so that each is aligned for packs.
ir::Expr scratch_pitch(const ir::Buffer& scratch);
bool multiplies_tiles(const ir::Block& block);
/// Whether an access of a straight-line body moves packs, given that its axis does.
bool moves_packs(const ir::Statement& access, int axis, int pack);
/// In shared memory.
bool goes_through_tile(const ir::Statement& load, int lane_axis, int transposed_axis);
/// Whether a call's addresses and sizes are aligned enough for the second entry point.
bool is_packable(const Schedule& schedule, std::span<const ir::Buffer> buffers, std::span<void* const> addresses,
                 std::span<const int64_t> scalars);

}  // namespace braze::codegen::cuda
