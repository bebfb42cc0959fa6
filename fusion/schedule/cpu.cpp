#include <algorithm>
#include <bit>

#include "fusion/schedule/schedule.hpp"
#include "ir/expr/bounds.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

using ir::Expr;
using Form = ir::Statement::Form;
using Kind = ir::Statement::Kind;

// Instructions per task: enough to hide finding the tile, few enough to share a short kernel out evenly.
constexpr int64_t task_work = 32768;
// A transposed body is emitted once for each lane, so a long one gathers instead; its arithmetic hides that.
constexpr int max_transposed_cost = 64;
// Four vectors cover the latency of a fused multiply-add. A longer body has work of its own to overlap, and copies of
// it would only add to the compile time.
constexpr int most_parts = 4;
constexpr int max_unrolled_cost = 512;
constexpr int64_t most_tile_vectors = 8;  // so many sums cover the latency of a multiply-add on two ports
// Weights of this size are fetched once for many bands, so it is the rows that a tile would wait for.
constexpr double resident_bytes = 64 * 1024;
constexpr int64_t shortest_vector = 16;  // in bytes

/// With few rows, it waits for the second factor to come from memory.
Expr work_of(ir::Tile tile) {
  constexpr int64_t work_per_byte = 2;
  tile.row.extent = ir::max(tile.row.extent, work_per_byte * (4 / tile.interleaving()));
  return tile.multiplications();
}

Expr work_of(const ir::Block& block) {
  Expr sum = 0;
  for (const ir::Statement& statement : block) {
    if (const auto& tile = statement.tile) sum += at_most(work_of(*tile));
    sum += statement.kind == Kind::loop ? at_most(statement.axis.extent) * work_of(statement.body)
                                        : ir::cost_of(statement);
  }
  return sum;
}

/// A register's worth of the widest elements, except that a few 8-byte values do not halve the lanes of 4-byte work.
/// A product has its way, since its accumulators must each be one register. If its rows would leave half of that idle,
/// it takes narrower ones, of which many processors do more in a cycle.
int choose_width(const ir::Kernel& kernel, const Cores& cores) {
  int64_t widest = 1;
  bool has_words = false;
  std::optional<int64_t> multiplied;
  int64_t bytes = shortest_vector;
  ir::for_each_statement(kernel.body, [&](const ir::Statement& statement) {
    if (statement.kind == Kind::loop || statement.kind == Kind::check) return;
    widest = std::max(widest, itemsize(statement.dtype));
    has_words |= itemsize(statement.dtype) == 4;
    if (statement.kind != Kind::multiply) return;
    multiplied = itemsize(statement.dtype);
    while (bytes < cores.vector_bytes && bytes / *multiplied < ir::range_of(statement.tile->column.extent).high)
      bytes *= 2;
  });
  return static_cast<int>(multiplied ? bytes / *multiplied : cores.vector_bytes / (has_words ? 4 : widest));
}

void choose_tiles(const ir::Kernel& kernel, ir::Estimate work_per_point, ir::CpuSchedule& schedule) {
  schedule.tiles.assign(kernel.grid.size(), 1);
  ir::Estimate points = task_work / work_per_point;
  for (size_t position = kernel.grid.size(); position-- > 0;) {
    const ir::Axis& axis = kernel.grid[position];
    const int step = axis.across_lanes ? schedule.scratch_lanes : 1;
    const auto tile = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(points.clamped(step, task_work))));
    schedule.tiles[position] = tile;
    points /= ir::estimate(axis.extent).clamped(1, tile);
  }
}

/// Whether each lane works out an index of its own, by a division or a run-time stride. A vector of those is long code,
/// and has work enough to overlap.
bool indexes_by_lane(const ir::Block& body, int lane_axis) {
  return std::ranges::any_of(body, [&](const ir::Statement& each) {
    const std::optional<Expr> stride = ir::stride_along(each.offset, lane_axis);
    return !stride || (each.accesses_memory() && !stride->is_constant()) || indexes_by_lane(each.body, lane_axis);
  });
}

/// How many vectors to keep in flight through `body`, to hide the latency of its arithmetic.
int parts_for(const ir::Block& body, int lane_axis, const Cores& cores, int width) {
  if (indexes_by_lane(body, lane_axis)) return 1;
  // Each accumulator holds a register or two per part, and half the registers are needed for the arithmetic.
  const int cost = std::max(ir::static_cost(body), 1);
  int accumulators = 1;
  ir::for_each_statement(body, [&](const ir::Statement& statement) {
    auto registers = static_cast<int>(statement.carries.size());
    for (const ir::Accumulator& each : statement.accumulators)
      registers += std::max<int>(width * itemsize(each.dtype) / cores.vector_bytes, 1);
    accumulators = std::max(accumulators, registers);
  });
  const int fitting = std::min<int>(max_unrolled_cost / cost, cores.registers / 2 / accumulators);
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp(fitting, 1, most_parts))));
}

/// Unrolls a serial loop that is so short that its branch would cost as much as its body.
void unroll_if_tiny(ir::Axis& axis, const ir::Block& body) {
  constexpr int64_t most_copies = 4;
  constexpr int max_copied_cost = 16;
  // A running result passes from step to step through one copy of its statement.
  auto can_be_copied = [](const ir::Statement& s) {
    return s.body.empty() && s.kind != Kind::running && s.kind != Kind::multiply;
  };
  if (axis.extent.is_constant() && axis.extent.constant() <= most_copies && ir::static_cost(body) <= max_copied_cost &&
      std::ranges::all_of(body, can_be_copied))
    axis.unroll = static_cast<int>(axis.extent.constant());
}

/// Whether the loop and the one across lanes that is its body should run in squares, which transpose its loads.
bool is_transposing_nest(const ir::Statement& loop, int width) {
  if (loop.body.size() != 1) return false;
  const ir::Statement& inner = loop.body.front();
  const ir::Block& body = inner.body;
  // The last square overlaps the one before it, so a statement may run twice.
  auto can_repeat = [&](const ir::Statement& s) {
    auto reads_it = [&](const ir::Statement& other) { return other.kind == Kind::load && other.buffer == s.buffer; };
    return s.kind != Kind::loop && s.combine == ir::Combine::set &&
           (s.kind != Kind::store ||
            (!s.offset.contains(ir::AtomKind::loaded) && std::ranges::none_of(body, reads_it)));
  };
  auto crosses = [&](const ir::Statement& s) { return is_transposed(s, loop.axis.id, inner.axis.id); };
  return inner.axis.across_lanes && inner.accumulators.empty() &&
         !inner.axis.extent.contains(ir::AtomKind::axis, loop.axis.id) &&
         ir::static_cost(body) <= max_transposed_cost &&
         seems(min(ir::estimate(at_most(loop.axis.extent)), ir::estimate(at_most(inner.axis.extent))) >= width) &&
         std::ranges::all_of(body, can_repeat) && std::ranges::any_of(body, crosses);
}

void run_in_squares(ir::Statement& loop, const std::vector<ir::Buffer>& buffers) {
  ir::Statement& inner = loop.body.front();
  // Scratch is in the cache, so the order is for the sake of the other side.
  loop.form = Form::squares_by_columns;
  for (ir::Statement& each : inner.body) {
    if (is_transposed(each, loop.axis.id, inner.axis.id)) each.form = Form::transposed;
    if (each.kind == Kind::store && buffers[each.buffer].role != ir::Buffer::Role::scratch)
      loop.form = Form::squares_by_rows;
  }
  inner.axis.unroll = 1;  // where no square fits
}

/// Whether each row of the first factor follows the one before it in memory.
bool has_dense_rows(const ir::Tile& tile) {
  return tile.depth.size() == 1 && ir::stride_along(tile.left.deep, tile.depth.front().id) == Expr(1) &&
         ir::stride_along(tile.left.across, tile.row.id) == tile.depth.front().extent;
}

ir::Tile with_registers(ir::Tile tile, const std::vector<ir::Buffer>& buffers, const Cores& cores, int width) {
  if (tile.lookahead > 0) {
    tile.height = static_cast<int>(tile.row.extent.constant());
    tile.width = static_cast<int>(tile.column.extent.constant());
    return tile;
  }
  tile.width = static_cast<int>(cores.tile_vectors()) * width;
  const ir::Buffer& right = buffers[tile.right.buffer];
  if (right.role != ir::Buffer::Role::input || ir::stride_along(tile.right.across, tile.column.id) ||
      (has_dense_rows(tile) &&
       seems(ir::estimate(at_most(tile.column.extent * tile.depth.front().extent)) * itemsize(right.dtype) <
             resident_bytes)))
    tile.panel = 0;
  tile.prefetches_rows =
      tile.panel == 0 && buffers[tile.left.buffer].role == ir::Buffer::Role::input && has_dense_rows(tile);
  if (tile.codes) {
    // Weights take two registers for each vector, and three more hold an input, a product and a constant.
    tile.height = static_cast<int>((cores.registers - 3) / cores.tile_vectors() - 2);
    return tile;
  }
  const bool is_narrow = ir::provably_at_most(tile.column.extent, tile.width - width);
  tile.height = is_narrow ? ir::Tile::narrow_height : ir::Tile::wide_height;
  // One more vector would wait for its own sums if it went alone.
  const int64_t wider = cores.tile_vectors() + 1;
  if (ir::ceildiv(tile.column.extent, width) == wider) {
    tile.width += width;
    tile.height = static_cast<int>((cores.registers - 1) / wider - 1);
  }
  // A low tile waits for its own sums, so 8 rows are better taken as 4 and 4 than as 6 and 2.
  if (const Expr& rows = tile.row.extent; rows.is_constant() && rows != 0)
    tile.height = static_cast<int>(ir::ceildiv(rows, ir::ceildiv(rows, tile.height)).constant());
  // One of three rows or fewer makes up for them in width.
  if (tile.height <= ir::Tile::wide_height / 2) {
    const int64_t fitting = tile.height == 1 ? cores.registers - 1 : (cores.registers - 1) / (tile.height + 1);
    tile.width = static_cast<int>(std::min(fitting, most_tile_vectors)) * width;
  }
  return tile;
}

void schedule_loops(ir::Block& block, const std::vector<ir::Buffer>& buffers, const Cores& cores, int width) {
  for (ir::Statement& each : block) {
    if (each.tile) each.tile = std::make_shared<const ir::Tile>(with_registers(*each.tile, buffers, cores, width));
    if (each.kind != Kind::loop) continue;
    if (each.predicate == ir::no_value && is_transposing_nest(each, width)) {
      run_in_squares(each, buffers);
      continue;
    }
    if (each.axis.across_lanes) {
      each.axis.unroll = parts_for({each}, each.axis.id, cores, width);
    } else if (each.predicate == ir::no_value && each.carries.empty()) {
      unroll_if_tiny(each.axis, each.body);
    }
    schedule_loops(each.body, buffers, cores, width);
  }
}

}  // namespace

Expr at_most(const Expr& extent) {
  return ir::substitute(extent, [](const ir::Atom& atom) {
    return atom.kind == ir::AtomKind::axis ? std::optional<Expr>(0) : std::nullopt;
  });
}

void schedule_for_cpu(ir::Kernel& kernel, const Cores& cores) {
  auto& schedule = kernel.schedule.emplace<ir::CpuSchedule>();
  schedule.width = choose_width(kernel, cores);
  ir::Axis* last = kernel.grid.empty() ? nullptr : &kernel.grid.back();
  if (last != nullptr && last->across_lanes) {
    last->unroll = parts_for(kernel.body, last->id, cores, schedule.width);
    schedule.scratch_lanes = schedule.width * last->unroll;
  }
  schedule.work = work_of(kernel.body) + 1;
  choose_tiles(kernel, ir::estimate(schedule.work), schedule);
  schedule.tasks = 1;
  for (size_t position = 0; position < kernel.grid.size(); ++position) {
    schedule.work *= kernel.grid[position].extent;
    schedule.tasks *= ir::ceildiv(kernel.grid[position].extent, schedule.tiles[position]);
  }
  if (last != nullptr && !last->across_lanes && ir::provably_at_most(last->extent, schedule.tiles.back()))
    unroll_if_tiny(*last, kernel.body);
  schedule_loops(kernel.body, kernel.buffers, cores, schedule.width);
  if (cores.streams_stores) schedule.spare_bytes = choose_streams(kernel, cores);
  add_prefetches(kernel);
  mark_interiors(kernel);
}

}  // namespace braze::fusion
