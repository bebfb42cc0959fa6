#include "codegen/cpu/schedule.hpp"

#include <algorithm>
#include <bit>

#include "ir/expr/bounds.hpp"
#include "ir/expr/estimate.hpp"
#include "support/diagnostics.hpp"

namespace braze::codegen::cpu {
namespace {

using ir::Expr;
using Kind = ir::Statement::Kind;

// Instructions per task: enough to hide finding the tile, few enough to share a short kernel out evenly.
constexpr int64_t task_work = 32768;
// A transposed body is emitted once for each lane, so a long one gathers instead; its arithmetic hides that.
constexpr int max_cost_transposed_body = 64;
// Four vectors cover the latency of a fused multiply-add. A longer body has work of its own to overlap, and copies of
// it would only add to the compile time.
constexpr int most_parts = 4;
constexpr int max_cost_unrolled_body = 512;
constexpr int64_t shortest_vector = 16;  // in bytes

Expr work_of(const ir::Block& block) {
  Expr sum = 0;
  for (const ir::Statement& statement : block) {
    if (const auto& tile = statement.tile) sum += at_most(tile->multiplications());
    sum += statement.kind == Kind::loop ? at_most(statement.axis.extent) * work_of(statement.body)
                                        : ir::cost_of(statement);
  }
  return sum;
}

/// A register's worth of the widest elements, except that a few 8-byte values do not halve the lanes of 4-byte work.
/// A product has its way, since its accumulators must each be one register. If its rows would leave half of that idle,
/// it takes narrower ones, of which many processors do more in a cycle.
int choose_width(const ir::Kernel& kernel, const Target& target) {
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
    while (bytes < target.vector_bytes && bytes / *multiplied < ir::range_of(statement.tile->column.extent).high)
      bytes *= 2;
  });
  return static_cast<int>(multiplied ? bytes / *multiplied : target.vector_bytes / (has_words ? 4 : widest));
}

void choose_tiles(const ir::Kernel& kernel, ir::Estimate work_per_point, Schedule& schedule) {
  schedule.tiles.assign(kernel.grid.size(), 1);
  ir::Estimate points = task_work / work_per_point;
  for (size_t position = kernel.grid.size(); position-- > 0;) {
    const ir::Axis& axis = kernel.grid[position];
    const int step = axis.across_lanes ? schedule.width * schedule.grid_parts : 1;
    const auto tile = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(points.clamped(step, task_work))));
    schedule.tiles[position] = tile;
    points /= ir::estimate(axis.extent).clamped(1, tile);
  }
}

}  // namespace

Expr at_most(const Expr& extent) {
  return ir::substitute(extent, [](const ir::Atom& atom) {
    return atom.kind == ir::AtomKind::axis ? std::optional<Expr>(0) : std::nullopt;
  });
}

int static_cost(const ir::Block& body) {
  int cost = 0;
  ir::for_each_statement(body, [&](const ir::Statement& statement) { cost += ir::cost_of(statement); });
  return cost;
}

int parts_for(const ir::Block& body, const Target& target, int width) {
  // Each accumulator holds a register or two per part, and half the registers are needed for the arithmetic.
  const int cost = std::max(static_cost(body), 1);
  int accumulators = 1;
  ir::for_each_statement(body, [&](const ir::Statement& statement) {
    int registers = 0;
    for (const ir::Accumulator& each : statement.accumulators)
      registers += std::max<int>(width * itemsize(each.dtype) / target.vector_bytes, 1);
    accumulators = std::max(accumulators, registers);
  });
  const int fitting = std::min(max_cost_unrolled_body / cost, target.register_count() / 2 / accumulators);
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp(fitting, 1, most_parts))));
}

bool is_unrolled(const ir::Axis& axis, const ir::Block& body) {
  constexpr int64_t most_copies = 4;
  constexpr int max_cost_copied = 16;
  // A running result passes from step to step through one copy of its statement.
  auto can_be_copied = [](const ir::Statement& s) {
    return s.body.empty() && s.kind != Kind::running && s.kind != Kind::multiply;
  };
  return axis.extent.is_constant() && axis.extent.constant() <= most_copies && static_cost(body) <= max_cost_copied &&
         std::ranges::all_of(body, can_be_copied);
}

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
         static_cost(body) <= max_cost_transposed_body &&
         seems(min(ir::estimate(at_most(loop.axis.extent)), ir::estimate(at_most(inner.axis.extent))) >= width) &&
         std::ranges::all_of(body, can_repeat) && std::ranges::any_of(body, crosses);
}

std::string to_string(const Schedule& schedule) { return fmt::format("tiles [{}]", support::join(schedule.tiles)); }

Schedule make_schedule(const ir::Kernel& kernel, const Target& target) {
  Schedule schedule;
  schedule.width = choose_width(kernel, target);
  if (!kernel.grid.empty() && kernel.grid.back().across_lanes) {
    schedule.grid_parts = parts_for(kernel.body, target, schedule.width);
    schedule.scratch_lanes = schedule.width * schedule.grid_parts;
  }
  const Expr work_per_point = work_of(kernel.body) + 1;
  choose_tiles(kernel, ir::estimate(work_per_point), schedule);

  Expr points = 1;
  schedule.tasks = 1;
  for (size_t position = 0; position < kernel.grid.size(); ++position) {
    points *= kernel.grid[position].extent;
    schedule.tasks *= ir::ceildiv(kernel.grid[position].extent, schedule.tiles[position]);
  }
  schedule.work = points * work_per_point;
  return schedule;
}

}  // namespace braze::codegen::cpu
