// Loads that are contiguous along another axis than the stores would each touch a new line, and often a new page. So
// a block of them is first transposed into scratch, and both sides then read memory in long runs.
#include <algorithm>
#include <utility>

#include "fusion/loops/loop_nests.hpp"
#include "ir/expr/bounds.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

using Kind = ir::Statement::Kind;

// Runs of a kilobyte are as quick as longer ones.
constexpr int64_t longest_run_bytes = 1024;
constexpr int64_t shortest_side = 32;  // a few squares, of any vector

struct Sides {
  int64_t rows, columns;
};

/// The largest that fit in half of the L2 cache and still leave a few blocks to each core.
Sides choose_sides(const LoopNests& kernel, const ir::Axis& rows, const ir::Block& loads) {
  ir::Estimate points = 1;
  for (const ir::Axis& axis : kernel.grid) points *= ir::estimate(axis.extent);
  double item = 0;
  for (const ir::Statement& load : loads) item += static_cast<double>(itemsize(load.dtype));
  const Cores& cores = kernel.target.cores;
  const ir::Estimate most_area = min(static_cast<double>(cores.cache_bytes) / 2 / item, points / (4 * cores.count));

  const int64_t longest = longest_run_bytes / itemsize(loads.front().dtype);
  Sides sides{longest, longest};
  auto length = [](const ir::Axis& axis, int64_t side) { return min(ir::estimate(axis.extent), side); };
  while (seems(length(rows, sides.rows) * length(kernel.grid.back(), sides.columns) > most_area) &&
         sides.columns > shortest_side)
    (sides.rows >= sides.columns ? sides.rows : sides.columns) /= 2;
  return sides;
}

void stage_along(LoopNests& kernel, size_t position, const ir::Block& loads) {
  const auto [height, width] = choose_sides(kernel, kernel.grid[position], loads);
  Nest nest = std::move(kernel.nests.front());
  auto split = [&](ir::Axis& axis, int64_t length) {
    if (ir::provably_at_most(axis.extent, length)) return std::exchange(axis, {axis.id, 1});
    const auto [outer, inner] = split_into_blocks(kernel, nest, axis, length);
    axis = outer;
    return inner;
  };
  const ir::Expr length = ir::min(kernel.grid.back().extent, width);
  const ir::Expr lines = ir::min(kernel.grid[position].extent, height);
  const ir::Axis row = split(kernel.grid[position], height);
  const ir::Axis column = split(kernel.grid.back(), width);
  drop_unit_axes(kernel.grid);
  nest.loops = {row, column};

  kernel.nests.clear();
  for (const ir::Statement& each : loads) {
    ir::Statement& load = *std::ranges::find(nest.body, each.result, &ir::Statement::result);
    ir::Statement fetch = load;
    fetch.result = kernel.value_count++;
    const ir::Expr pitch = pitch_for(length, load.dtype);
    load.buffer = kernel.add_buffer({ir::Buffer::Role::scratch, load.dtype, lines * pitch});
    load.offset = row.variable() * pitch + column.variable();
    const ir::Statement store{.kind = Kind::store,
                              .dtype = load.dtype,
                              .operands = {fetch.result},
                              .buffer = load.buffer,
                              .offset = load.offset};
    kernel.nests.push_back({nest.loops, {fetch, store}});
  }
  kernel.nests.push_back(std::move(nest));
}

}  // namespace

void stage_transposes(LoopNests& kernel) {
  const Target& target = kernel.target;
  if (kernel.nests.size() != 1 || !kernel.nests.front().loops.empty()) return;
  if (kernel.grid.empty() || !kernel.grid.back().across_lanes) return;
  // Blocks would change which of two stores to one element comes last.
  if (std::ranges::count(kernel.buffers, ir::Buffer::Role::reduction, &ir::Buffer::role) > 0) return;

  const ir::Axis& lanes = kernel.grid.back();
  for (size_t position = kernel.grid.size() - 1; position-- > 0;) {
    const ir::Axis& rows = kernel.grid[position];
    ir::Block loads;
    for (const ir::Statement& statement : kernel.nests.front().body) {
      if (ir::is_transposed(statement, rows.id, lanes.id)) loads.push_back(statement);
    }
    if (!loads.empty() && seems(min(ir::estimate(rows.extent), ir::estimate(lanes.extent)) >= target.lanes))
      return stage_along(kernel, position, loads);
  }
}

}  // namespace braze::fusion
