#include "fusion/target.hpp"

#include <fmt/ranges.h>

#include "ir/kernel/schedule.hpp"

namespace braze::fusion {

bool Target::depends_on_order(ir::Combine how, DType dtype) const {
  if (how == ir::Combine::set) return accumulation != Accumulation::private_copies;
  return accumulation == Accumulation::integer_atomics && is_floating_point(dtype) &&
         (how == ir::Combine::add || how == ir::Combine::mul);
}

Target gpu_target(bool is_deterministic, const GpuTuning& tuning) {
  constexpr int64_t done_in_a_launch = 1 << 15;  // the elements that one block takes in about the time of a launch
  return {.kind = Device::Kind::cuda,
          .cores = {.count = 1},  // one thread of the host drives it
          .gpu = tuning,
          .lanes = ir::warp,
          .most_scratch_bytes = 48 * 1024,  // the shared memory of a block
          .fewest_grid_points = static_cast<double>(tuning.filling_blocks) / 2,
          .most_unshared_work = done_in_a_launch,
          .longest_unshared_row = 8 * done_in_a_launch,  // which spares three kernels, and their fills and roundings
          .team_lanes = 256,
          .fewest_points_across_lanes = 64 * ir::warp,  // a warp for about every other multiprocessor
          .small_domain = done_in_a_launch,
          .longest_column = 64,      // a thread for each column, and each load waits for memory
          .ample_columns = 1 << 16,  // enough threads to hide that wait
          .row_block = tuning.row_block,
          .column_block = tuning.column_block,
          .attention_rows = tuning.attention_rows,
          .attention_columns = tuning.attention_columns,
          .alignment = ir::widest_access,
          .accumulation = is_deterministic ? Target::Accumulation::integer_atomics : Target::Accumulation::atomics,
          .shuffles_vectors = false,
          .scans_across_lanes = true,
          .scratch_is_cached = false,
          .has_matmul_routine = true,
          .has_tensor_cores = true};
}

// The bindings stop compiling when a field is added, so none is left out of a key.
std::string to_string(const Target& target) {
  const auto& [kind, cores, gpu, a, b, c, c1, c2, c3, d, e, f, g, h, i, j, k, l, accumulation, m, n, o, p, p1, p2, q] =
      target;
  const auto& [r, s, t, u, v, w, z, x, y] = cores;
  return fmt::format("{}", std::tuple(static_cast<int>(kind), static_cast<int>(accumulation), to_string(gpu), a, b, c,
                                      c1, c2, c3, d, e, f, g, h, i, j, k, l, m, n, o, p, p1, p2, q, r, s, t, u, v, w, z,
                                      static_cast<int>(x), y ? static_cast<int>(*y) : -1));
}

}  // namespace braze::fusion
