#include "fusion/target.hpp"

#include <fmt/ranges.h>

#include "ir/kernel/schedule.hpp"

namespace braze::fusion {

bool Target::depends_on_order(ir::Combine how, DType dtype) const {
  if (how == ir::Combine::set) return accumulation != Accumulation::private_copies;
  return accumulation == Accumulation::integer_atomics && is_floating_point(dtype) &&
         (how == ir::Combine::add || how == ir::Combine::mul);
}

Target gpu_target(bool is_deterministic) {
  return {.kind = Device::Kind::cuda,
          .cores = {.count = 1},  // one thread of the host drives it
          .lanes = ir::warp,
          .most_scratch_bytes = 48 * 1024,              // the shared memory of a block
          .fewest_grid_points = 64,                     // a block for about every other multiprocessor
          .fewest_points_across_lanes = 64 * ir::warp,  // and a warp for each of those
          .small_domain = 1 << 15,                      // one block does this in about the time of a launch
          .longest_column = 64,                         // a thread for each column, and each load waits for memory
          .ample_columns = 1 << 16,                     // enough threads to hide that wait
          .row_block = 8192,
          .column_block = 64,  // each block of rows ends in an atomic operation
          .attention_rows = 32,
          .attention_columns = 16,  // with 64 features, the tiles of a backward pass fit in shared memory
          .alignment = ir::widest_access,
          .accumulation = is_deterministic ? Target::Accumulation::integer_atomics : Target::Accumulation::atomics,
          .shuffles_vectors = false,
          .scans_across_lanes = true,
          .scratch_is_cached = false,
          .has_matmul_routine = true};
}

// The bindings stop compiling when a field is added, so none is left out of a key.
std::string to_string(const Target& target) {
  const auto& [kind, cores, a, b, c, d, e, f, g, h, i, j, k, l, accumulation, m, n, o, p, q] = target;
  const auto& [r, s, t, u, v, w, z, x, y] = cores;
  return fmt::format(
      "{}", std::tuple(static_cast<int>(kind), static_cast<int>(accumulation), a, b, c, d, e, f, g, h, i, j, k, l, m, n,
                       o, p, q, r, s, t, u, v, w, z, static_cast<int>(x), y ? static_cast<int>(*y) : -1));
}

}  // namespace braze::fusion
