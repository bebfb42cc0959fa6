// Loads that are contiguous along another axis than the stores would each touch a new line, and often a new page. So
// a block of them is first transposed into scratch, and both sides then read memory in long runs.
#include <algorithm>
#include <utility>

#include "fusion/sketch.hpp"
#include "ir/bounds.hpp"
#include "ir/estimate.hpp"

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
Sides choose_sides(const Sketch& sketch, const ir::Axis& rows, const ir::Block& loads) {
  ir::Estimate points = 1;
  for (const ir::Axis& axis : sketch.grid) points *= ir::estimate(axis.extent);
  double item = 0;
  for (const ir::Statement& load : loads) item += static_cast<double>(itemsize(load.dtype));
  const Cores& cores = sketch.machine.cores;
  const ir::Estimate most_area = min(static_cast<double>(cores.cache_bytes) / 2 / item, points / (4 * cores.count));

  const int64_t longest = longest_run_bytes / itemsize(loads.front().dtype);
  Sides sides{longest, longest};
  auto length = [](const ir::Axis& axis, int64_t side) { return min(ir::estimate(axis.extent), side); };
  while (seems(length(rows, sides.rows) * length(sketch.grid.back(), sides.columns) > most_area) &&
         sides.columns > shortest_side)
    (sides.rows >= sides.columns ? sides.rows : sides.columns) /= 2;
  return sides;
}

void stage_along(Sketch& sketch, size_t position, const ir::Block& loads) {
  const auto [height, width] = choose_sides(sketch, sketch.grid[position], loads);
  Nest nest = std::move(sketch.nests.front());
  auto split = [&](ir::Axis& axis, int64_t length) {
    if (ir::provably_at_most(axis.extent, length)) return std::exchange(axis, {axis.id, 1});
    const auto [outer, inner] = split_into_blocks(sketch, nest, axis, length);
    axis = outer;
    return inner;
  };
  const ir::Expr length = ir::min(sketch.grid.back().extent, width);
  const ir::Expr lines = ir::min(sketch.grid[position].extent, height);
  const ir::Axis row = split(sketch.grid[position], height);
  const ir::Axis column = split(sketch.grid.back(), width);
  drop_unit_axes(sketch.grid);
  nest.loops = {row, column};

  sketch.nests.clear();
  for (const ir::Statement& each : loads) {
    ir::Statement& load = *std::ranges::find(nest.body, each.result, &ir::Statement::result);
    ir::Statement fetch = load;
    fetch.result = sketch.value_count++;
    const ir::Expr pitch = pitch_for(length, load.dtype);
    load.buffer = sketch.add_buffer({ir::Buffer::Role::scratch, load.dtype, lines * pitch});
    load.offset = row.variable() * pitch + column.variable();
    const ir::Statement store{.kind = Kind::store,
                              .dtype = load.dtype,
                              .operands = {fetch.result},
                              .buffer = load.buffer,
                              .offset = load.offset};
    sketch.nests.push_back({nest.loops, {fetch, store}});
  }
  sketch.nests.push_back(std::move(nest));
}

}  // namespace

void stage_transposes(Sketch& sketch) {
  const Machine& machine = sketch.machine;
  if (machine.lanes_are_threads || sketch.nests.size() != 1 || !sketch.nests.front().loops.empty()) return;
  if (sketch.grid.empty() || !sketch.grid.back().across_lanes) return;
  // Blocks would change which of two stores to one element comes last.
  if (std::ranges::count(sketch.buffers, ir::Buffer::Role::shared, &ir::Buffer::role) > 0) return;

  const ir::Axis& lanes = sketch.grid.back();
  for (size_t position = sketch.grid.size() - 1; position-- > 0;) {
    const ir::Axis& rows = sketch.grid[position];
    ir::Block loads;
    for (const ir::Statement& statement : sketch.nests.front().body) {
      if (ir::is_transposed(statement, rows.id, lanes.id)) loads.push_back(statement);
    }
    if (!loads.empty() && seems(min(ir::estimate(rows.extent), ir::estimate(lanes.extent)) >= machine.lanes))
      return stage_along(sketch, position, loads);
  }
}

}  // namespace braze::fusion
