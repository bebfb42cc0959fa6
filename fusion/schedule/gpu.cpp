#include <algorithm>
#include <bit>

#include "fusion/schedule/schedule.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

using ir::AtomKind;
using ir::Expr;
using ir::warp;
using ir::widest_access;
using Schedule = ir::GpuSchedule;
using Kind = ir::Statement::Kind;

// More than this for one stream, or more streams, costs registers and gains nothing.
constexpr int64_t most_pack_bytes = 32;
constexpr int most_packed_streams = 16;
// More expensive work does not wait for memory, and would only be compiled several times over.
constexpr int max_packed_cost = 400;
// Less work than this needs every thread that it can get.
constexpr double fewest_packed_elements = 1024;

constexpr ptrdiff_t most_tiles = 4;  // four of f64 take 33 KB of shared memory
constexpr double narrowest_tiled = warp / 2.0;

// A warp needs no barriers, so it takes a row if that is short, or moderate and one of many.
constexpr double short_row = 128;
constexpr double moderate_row = 1024;
constexpr double many_rows = 2048;
constexpr int warps_per_block = 4;
// Few rows that are this long get the largest block there is.
constexpr double long_row = 8192;
constexpr double few_rows = 128;
constexpr int largest_block = 1024, usual_block = 256;
// A tile of attention has four elements for each of these threads.
constexpr int tile_team = 128;

constexpr int64_t shared_bytes = 47 * 1024;  // of 48, since reductions need a little
constexpr int64_t local_bytes = 512;         // of scratch that one thread keeps to itself
constexpr size_t most_arguments = 4096 / 8;  // CUDA takes 4 KB of them

bool is_straight(const ir::Block& body) {
  return std::ranges::none_of(body,
                              [](const ir::Statement& s) { return s.kind == Kind::loop || s.kind == Kind::running; });
}

/// Adds the products of symbols that must be multiples of `pack` for `scale * expr` to be one at every point. Returns
/// whether that can be.
bool add_multiples(const Expr& expr, const Expr& scale, int pack, std::vector<Expr>& multiples) {
  auto add = [&](const Expr& product) {
    if (product.is_constant()) return product.constant() % pack == 0;
    if (std::ranges::count(multiples, product) == 0) multiples.push_back(product);
    return true;
  };
  return add(scale * expr.constant()) && std::ranges::all_of(expr.terms(), [&](const ir::Term& term) {
           Expr product = scale * term.coefficient;
           const ir::Atom* choice = nullptr;
           for (const ir::AtomRef& factor : term.factors) {
             if (factor->kind == AtomKind::symbol) product = product * Expr::of(factor);
             if (factor->kind == AtomKind::min || factor->kind == AtomKind::max) choice = factor.get();
           }
           if (choice == nullptr) return add(product);
           return add_multiples(choice->left, product, pack, multiples) &&
                  add_multiples(choice->right, product, pack, multiples);
         });
}

bool may_be_multiple(const Expr& expr, int pack) {
  std::vector<Expr> multiples;
  return add_multiples(expr, 1, pack, multiples);
}

/// Whether an access of a straight-line body moves packs, given that its axis does.
bool moves_packs(const ir::Statement& access, int axis, int pack) {
  return access.accesses_memory() && access.predicate == ir::no_value && access.combine == ir::Combine::set &&
         !access.offset.contains(AtomKind::loaded) && ir::stride_along(access.offset, axis) == Expr(1) &&
         may_be_multiple(ir::substitute_axis(access.offset, axis, 0), pack);
}

/// A body and the axis along which neighbouring threads run it.
struct Run {
  ir::Axis* axis;
  ir::Block* body;
};

std::vector<Run> runs_across_lanes(ir::Kernel& kernel) {
  std::vector<Run> runs;
  ir::for_each_statement(kernel.body, [&](ir::Statement& statement) {
    if (statement.kind == Kind::loop && statement.axis.across_lanes) runs.push_back({&statement.axis, &statement.body});
  });
  return runs;
}

/// The widest that suits the accesses of all runs, or 1.
int choose_pack(std::span<const Run> runs) {
  int64_t narrowest = widest_access;
  int64_t widest = 1;
  for (const auto& [axis, body] : runs) {
    for (const ir::Statement& statement : *body) {
      if (!moves_packs(statement, axis->id, 1)) continue;
      narrowest = std::min(narrowest, itemsize(statement.dtype));
      widest = std::max(widest, itemsize(statement.dtype));
    }
  }
  return static_cast<int>(std::min(widest_access / narrowest, most_pack_bytes / widest));
}

void pack_runs(Schedule& schedule, std::vector<Run> runs) {
  std::erase_if(runs, [](const Run& run) { return !is_straight(*run.body); });
  const int pack = choose_pack(runs);
  for (const auto& [axis, body] : runs) {
    int cost = 0;
    std::vector<ir::Statement*> packed;
    for (ir::Statement& statement : *body) {
      cost += ir::cost_of(statement);
      if (moves_packs(statement, axis->id, pack)) packed.push_back(&statement);
    }
    if (pack == 1 || packed.empty() || std::ssize(packed) > most_packed_streams || cost > max_packed_cost ||
        !may_be_multiple(axis->extent, pack))
      continue;
    schedule.pack = axis->unroll = pack;
    add_multiples(axis->extent, 1, pack, schedule.multiples);
    for (ir::Statement* access : packed) {
      access->form = ir::Statement::Form::packed;
      add_multiples(ir::substitute_axis(access->offset, axis->id, 0), 1, pack, schedule.multiples);
      schedule.packed_buffers.push_back(access->buffer);
    }
  }
}

/// The axis of the grid that the most loads are contiguous along, if they are not along its last.
int find_transposed_axis(const ir::Kernel& kernel) {
  if (kernel.grid.size() < 2 || !is_straight(kernel.body) ||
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

int choose_team(ir::Estimate rows, ir::Estimate length) {
  if (seems(length <= short_row) || (seems(length <= moderate_row) && seems(rows >= many_rows))) return warp;
  return seems(length >= long_row) && seems(rows <= few_rows) ? largest_block : usual_block;
}

bool scratch_fits_on_chip(const ir::Kernel& kernel, const Schedule& schedule) {
  Expr bytes = 0;
  for (const ir::Buffer& buffer : kernel.buffers) {
    if (buffer.role != ir::Buffer::Role::scratch) continue;
    if (!buffer.elements.is_constant()) return false;
    bytes += ir::scratch_pitch(buffer.elements, buffer.dtype) * itemsize(buffer.dtype);
  }
  return bytes.constant() <=
         (schedule.form == Schedule::Form::teams ? shared_bytes / schedule.tasks_per_block() : local_bytes);
}

}  // namespace

void schedule_for_gpu(ir::Kernel& kernel, bool stops_on_failure) {
  auto& schedule = kernel.schedule.emplace<Schedule>();
  schedule.stops_on_failure = stops_on_failure;
  std::vector<Run> runs = runs_across_lanes(kernel);
  const int transposed_axis = runs.empty() ? find_transposed_axis(kernel) : -1;
  if (transposed_axis >= 0) schedule.tiled_axes = {transposed_axis, kernel.grid.back().id};
  schedule.tasks = 1;
  for (const ir::Axis& axis : kernel.grid) {
    schedule.tasks *= schedule.cuts(axis.id) ? ir::ceildiv(axis.extent, warp) : axis.extent;
  }

  ir::Estimate length = 1;
  for (const Run& run : runs) length = max(length, ir::estimate(run.axis->extent));
  if (!runs.empty()) {
    schedule.form = Schedule::Form::teams;
    schedule.team = multiplies_tiles(kernel.body) ? tile_team : choose_team(ir::estimate(schedule.tasks), length);
    schedule.block = schedule.team == warp ? warps_per_block * warp : schedule.team;
  } else if (transposed_axis >= 0) {
    schedule.form = Schedule::Form::tiles;
    for (ir::Statement& load : kernel.body) {
      if (is_transposed(load, transposed_axis, kernel.grid.back().id)) load.form = ir::Statement::Form::transposed;
    }
  } else if (!kernel.grid.empty()) {
    runs = {{&kernel.grid.back(), &kernel.body}};
  }
  if (seems(ir::estimate(schedule.tasks) * length >= fewest_packed_elements)) pack_runs(schedule, std::move(runs));
  schedule.scratch_is_on_chip = scratch_fits_on_chip(kernel, schedule);
  schedule.takes_table = kernel.buffers.size() + kernel.scalars.size() >= most_arguments;
}

}  // namespace braze::fusion
