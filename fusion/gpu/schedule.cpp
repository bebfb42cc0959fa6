#include <algorithm>

#include "fusion/gpu/gpu.hpp"
#include "ir/expr/estimate.hpp"
#include "support/diagnostics.hpp"

namespace braze::fusion {
namespace {

using ir::Expr;
using ir::warp;
using Schedule = ir::GpuSchedule;
using Kind = ir::Statement::Kind;

// Less work than this needs every thread that it can get.
constexpr double fewest_packed_elements = 1024;

constexpr ptrdiff_t most_tiles = 4;  // four of f64 take 33 KB of shared memory
constexpr double narrowest_tiled = warp / 2.0;

constexpr int64_t local_bytes = 512;         // of scratch that one thread keeps to itself
constexpr size_t most_arguments = 4096 / 8;  // CUDA takes 4 KB of them

std::vector<Run> runs_across_lanes(ir::Kernel& kernel) {
  std::vector<Run> runs;
  ir::for_each_statement(kernel.body, [&](ir::Statement& statement) {
    if (statement.kind == Kind::loop && statement.axis.across_lanes) runs.push_back({&statement.axis, &statement.body});
  });
  return runs;
}

/// The axis of the grid that the most loads are contiguous along, if they are not along its last.
int find_transposed_axis(const ir::Kernel& kernel) {
  if (kernel.grid.size() < 2 || !ir::is_straight(kernel.body) ||
      seems(ir::estimate(kernel.grid.back().extent) < narrowest_tiled))
    return -1;
  int best = -1;
  ptrdiff_t most = 0;
  for (const ir::Axis& axis : std::span(kernel.grid).first(kernel.grid.size() - 1)) {
    const ptrdiff_t loads = std::ranges::count_if(
        kernel.body, [&](const ir::Statement& s) { return is_transposed(s, axis.id, kernel.grid.back().id); });
    if (loads > most && loads <= most_tiles && seems(ir::estimate(axis.extent) >= narrowest_tiled)) {
      most = loads;
      best = axis.id;
    }
  }
  return best;
}

bool scratch_fits_on_chip(const ir::Kernel& kernel, const Schedule& schedule) {
  Expr bytes = 0;
  for (const ir::Buffer& buffer : kernel.buffers) {
    if (buffer.role != ir::Buffer::Role::scratch || buffer.registers > 0) continue;
    if (!buffer.elements.is_constant()) return false;
    bytes += ir::scratch_pitch(buffer.elements, buffer.dtype) * itemsize(buffer.dtype);
  }
  return bytes.constant() <=
         (schedule.form == Schedule::Form::teams ? ir::shared_bytes / schedule.tasks_per_block() : local_bytes);
}

Expr count_tasks(const ir::Kernel& kernel, bool is_skewed) {
  Expr tasks = 1;
  for (const ir::Axis& axis : kernel.grid)
    tasks *= kernel.on_gpu().cuts(axis.id) ? ir::ceildiv(axis.extent, warp) : ir::packs_along(axis, is_skewed);
  return tasks;
}

}  // namespace

void schedule_for_gpu(ir::Kernel& kernel, const Target& target, bool stops_on_failure) {
  auto& schedule = kernel.schedule.emplace<Schedule>();
  // What has failed a check could keep a conditional loop from ending.
  schedule.stops_on_failure = stops_on_failure || ir::any_statement(kernel.body, [](const ir::Statement& each) {
                                return each.form == ir::Statement::Form::conditional;
                              });
  schedule.tasks = count_tasks(kernel, false);
  std::vector<Run> runs = runs_across_lanes(kernel);
  ir::Estimate length = 1;
  for (const Run& run : runs) length = max(length, ir::estimate(run.axis->extent));

  if (!runs.empty()) {
    schedule.form = Schedule::Form::teams;
  } else if (const int transposed_axis = find_transposed_axis(kernel); transposed_axis >= 0) {
    schedule.form = Schedule::Form::tiles;
    schedule.tiled_axes = {transposed_axis, kernel.grid.back().id};
    for (ir::Statement& load : kernel.body) {
      if (is_transposed(load, transposed_axis, kernel.grid.back().id)) load.form = ir::Statement::Form::transposed;
    }
  } else {
    schedule.block = static_cast<int>(target.gpu.block);
    if (!kernel.grid.empty()) runs = {{&kernel.grid.back(), &kernel.body}};
  }
  const bool multiplies = multiplies_tiles(kernel.body);
  // A skew would make the order of a sum depend on an address, and move the elements of a fragment.
  if (multiplies || seems(ir::estimate(schedule.tasks) * length >= fewest_packed_elements))
    pack_runs(kernel, runs, !multiplies && !target.depends_on_order(ir::Combine::add, f32));
  if (schedule.form == Schedule::Form::teams) {
    form_teams(kernel, target.gpu);
    sum_in_blocks(kernel, target.gpu);
    place_in_registers(kernel);
    place_barriers(kernel);
  }
  schedule.tasks = count_tasks(kernel, schedule.skewed_by >= 0);
  if (schedule.pack > 1) schedule.packed_tasks = count_tasks(kernel, false);
  schedule.scratch_is_on_chip = scratch_fits_on_chip(kernel, schedule);
  support::ensure(schedule.scratch_is_on_chip || !uses_tensor_cores(kernel.body), "ldmatrix would read global memory");
  schedule.takes_table = kernel.buffers.size() + kernel.scalars.size() >= most_arguments;
}

}  // namespace braze::fusion
