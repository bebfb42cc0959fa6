// Either each nest spreads one of its own loops across lanes, or the whole body is spread along one axis of the grid.
// The first suits long rows, the second elementwise work, columns and very short rows. Costs decide.
#include <algorithm>
#include <bit>

#include "fusion/loops/loop_nests.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

using ir::Estimate;
using Kind = ir::Statement::Kind;

// In simple instructions.
constexpr double gather_cost_per_lane = 2;
constexpr double transpose_cost = 5, lookup_cost = 4;
constexpr double scatter_cost_per_lane = 5;
constexpr double masked_access_cost = 4;
constexpr double partial_access_cost = 1;  // in a tail of known length, whose wait the whole vectors before it hide
constexpr double horizontal_cost = 12;

Estimate iterations(std::span<const ir::Axis> axes) {
  Estimate total = 1;
  for (const ir::Axis& axis : axes) total *= ir::estimate(axis.extent);
  return total;
}

Estimate scalar_cost(const Nest& nest) {
  auto cost = static_cast<double>(nest.reductions.size());
  for (const ir::Statement& statement : nest.body) cost += ir::cost_of(statement);
  return cost * iterations(nest.loops);
}

bool is_transposable(const ir::Statement& load, std::span<const ir::Axis> axes, double lanes) {
  return std::ranges::any_of(axes, [&](const ir::Axis& axis) {
    return ir::stride_along(load.offset, axis.id) == ir::Expr(1) && seems(ir::estimate(axis.extent) >= lanes);
  });
}

/// Where a loop of a few vectors can move to, outside the other loops of its reductions. The lanes are then combined
/// once, and not after every few vectors.
std::optional<size_t> place_outside(const Target& target, const Nest& nest, const ir::Axis& lanes) {
  constexpr double most_vectors = 4;  // which are in flight together, so memory is still walked once
  if (nest.reductions.empty() || nest.loops.back().id != lanes.id || !lanes.extent.is_constant()) return std::nullopt;
  const size_t depth = nest.reductions.front().depth;
  const auto extent = static_cast<double>(lanes.extent.constant());
  auto has_order = [](const ir::Statement& s) { return s.kind == Kind::running || s.kind == Kind::store; };
  if (depth + 1 == nest.loops.size() || !std::has_single_bit(static_cast<uint64_t>(extent)) || extent < target.lanes ||
      extent > most_vectors * target.lanes || std::ranges::any_of(nest.body, has_order) ||
      std::ranges::count(nest.reductions, depth, &Reduction::depth) != std::ssize(nest.reductions))
    return std::nullopt;
  return depth;
}

/// The cost of the nest per grid point with `axis`, its own or the grid's, across lanes. `varying` collects the values
/// that differ between lanes. A load that is contiguous along one of `tiled` is transposed, and not gathered.
Estimate vector_cost(const Target& target, const Nest& nest, const ir::Axis& axis, std::vector<bool>& varying,
                     std::span<const ir::Axis> tiled = {}) {
  const double lanes = target.lanes;
  Estimate per_vector = static_cast<double>(nest.reductions.size());
  Estimate per_tail = 0;
  auto account = [&](const ir::Statement& statement, Estimate weight) {
    bool varies = statement.offset.contains(ir::AtomKind::axis, axis.id);
    bool is_indirect = false;
    ir::for_each_input(statement, [&](ir::Value input) { varies = varies || varying[input]; });
    ir::for_each_atom(statement.offset, [&](const ir::Atom& atom) {
      is_indirect |= atom.kind == ir::AtomKind::loaded && varying[atom.id];
    });
    if (statement.result != ir::no_value) varying[statement.result] = varies;
    double cost = ir::cost_of(statement);
    if (statement.kind == Kind::running && statement.offset.contains(ir::AtomKind::axis, axis.id))
      cost = 2 * horizontal_cost;
    if (statement.accesses_memory()) {
      const std::optional<ir::Expr> stride = ir::stride_along(statement.offset, axis.id);
      const bool collides = stride == ir::Expr(0) && statement.combine != ir::Combine::set;
      if (is_indirect || collides || !stride || !stride->is_constant() || std::abs(stride->constant()) > 1) {
        const double load_cost = stride && !is_indirect && is_transposable(statement, tiled, lanes)
                                     ? transpose_cost
                                     : gather_cost_per_lane * lanes;
        cost = statement.kind == Kind::load ? load_cost : scatter_cost_per_lane * lanes;
        if (statement.extent != 0 && stride == ir::Expr(0) && target.shuffles_vectors) cost = lookup_cost;
        if (stride && !is_indirect && statement.predicate == ir::no_value && ir::is_short_stride(*stride) &&
            (statement.kind == Kind::load || !ir::find_interleaved(nest.body, statement, *stride).empty()))
          cost = std::min(cost, 2.0 * stride->constant());
      } else if (*stride != 0) {
        per_tail += (axis.extent.is_constant() && seems(ir::estimate(axis.extent) > lanes) ? partial_access_cost
                                                                                           : masked_access_cost) *
                    weight;
      }
    }
    per_vector += cost * weight;
  };
  for (const ir::Statement& statement : nest.body) account(statement, 1);

  const Estimate extent = ir::estimate(axis.extent);
  Estimate per_sweep = 0;
  for (const Reduction& reduction : nest.reductions) {
    const auto reduced = std::span(nest.loops).subspan(reduction.depth);
    const bool across = std::ranges::find(reduced, axis.id, &ir::Axis::id) != reduced.end();
    varying[reduction.accumulator.result] = !across;
    if (across)
      per_sweep += place_outside(target, nest, axis) ? horizontal_cost * extent / iterations(reduced) : horizontal_cost;
    for (const ir::Statement& statement : reduction.epilogue) account(statement, across ? 0 : 1 / iterations(reduced));
  }
  per_sweep += ceil(extent / lanes) * per_vector + (seems(extent % lanes > 0) ? per_tail : 0);
  return per_sweep / extent * iterations(nest.loops);
}

/// Whether a scan runs along this loop and lanes cannot share it, or a scatter could name one element at two of its
/// steps, where their order matters.
bool must_run_in_order(const Target& target, const Nest& nest, const ir::Axis& loop) {
  return std::ranges::any_of(nest.body, [&](const ir::Statement& statement) {
    if (statement.kind == Kind::running)
      return !target.scans_across_lanes && statement.offset.contains(ir::AtomKind::axis, loop.id);
    return statement.kind == Kind::store && statement.offset.contains(ir::AtomKind::loaded) &&
           target.depends_on_order(statement.combine, statement.dtype) &&
           ir::stride_along(statement.offset, loop.id).value_or(0) == 0;
  });
}

/// The loop that would run in squares with `lanes`, if there is one. The two innermost can, in either order, unless
/// their order matters.
std::span<const ir::Axis> other_side_of_squares(const Target& target, const Nest& nest, const ir::Axis& lanes) {
  if (!target.shuffles_vectors || nest.loops.size() < 2 || !nest.reductions.empty()) return {};
  const auto pair = std::span(nest.loops).last(2);
  if (lanes.id == pair[1].id) return pair.first(1);
  auto is_ordered = [](const ir::Statement& s) {
    return s.kind == Kind::running || s.offset.contains(ir::AtomKind::loaded);
  };
  auto crosses = [&](const ir::Statement& s) { return is_transposed(s, pair[1].id, lanes.id); };
  const bool can_swap = lanes.id == pair[0].id && !pair[1].extent.contains(ir::AtomKind::axis, lanes.id) &&
                        std::ranges::none_of(nest.body, is_ordered);
  return can_swap && std::ranges::any_of(nest.body, crosses) ? pair.last(1) : std::span<const ir::Axis>();
}

bool bounds_a_loop(const LoopNests& kernel, const ir::Axis& axis) {
  return std::ranges::any_of(kernel.nests, [&](const Nest& nest) {
    return std::ranges::any_of(nest.loops,
                               [&](const ir::Axis& loop) { return loop.extent.contains(ir::AtomKind::axis, axis.id); });
  });
}

/// Whether a thread for each point of the grid would be too few, where a loop has work for many more.
bool leaves_threads_idle(const LoopNests& kernel) {
  const Target& target = kernel.target;
  const Estimate points = iterations(kernel.grid);
  return seems(points < target.fewest_points_across_lanes) && std::ranges::any_of(kernel.nests, [&](const Nest& nest) {
           return seems(iterations(nest.loops) > max(points, target.longest_column)) &&
                  std::ranges::none_of(nest.loops,
                                       [&](const ir::Axis& loop) { return must_run_in_order(target, nest, loop); });
         });
}

}  // namespace

void vectorize(LoopNests& kernel) {
  // Inner axes are tried first and win ties, since they are the nearer in memory.
  std::vector<ir::Axis*> chosen;
  Estimate best = 0;
  for (Nest& nest : kernel.nests) {
    Estimate cheapest = scalar_cost(nest);
    ir::Axis* winner = nullptr;
    for (auto loop = nest.loops.rbegin(); loop != nest.loops.rend(); ++loop) {
      if (must_run_in_order(kernel.target, nest, *loop) || bounds_a_loop(kernel, *loop)) continue;
      std::vector<bool> varying(kernel.value_count);
      const auto tiled = other_side_of_squares(kernel.target, nest, *loop);
      if (const Estimate cost = vector_cost(kernel.target, nest, *loop, varying, tiled); seems(cost < cheapest)) {
        cheapest = cost;
        winner = &*loop;
      }
    }
    if (winner != nullptr) chosen.push_back(winner);
    best += cheapest;
  }

  for (auto axis = kernel.grid.rbegin(); axis != kernel.grid.rend(); ++axis) {
    if (bounds_a_loop(kernel, *axis) || leaves_threads_idle(kernel)) continue;
    std::vector<bool> varying(kernel.value_count);
    Estimate cost = 0;
    for (const Nest& nest : kernel.nests)
      cost += vector_cost(kernel.target, nest, *axis, varying,
                          nest.loops.empty() ? kernel.grid : std::span<const ir::Axis>());
    if (seems(cost < best)) {
      best = cost;
      chosen = {&*axis};
    }
  }

  for (ir::Axis* axis : chosen) axis->across_lanes = true;
  for (Nest& nest : kernel.nests) {
    const auto lanes = std::ranges::find_if(nest.loops, &ir::Axis::across_lanes);
    if (lanes == nest.loops.end()) continue;
    if (const std::optional<size_t> place = place_outside(kernel.target, nest, *lanes)) {
      std::rotate(nest.loops.begin() + static_cast<ptrdiff_t>(*place), lanes, nest.loops.end());
    } else if (!other_side_of_squares(kernel.target, nest, *lanes).empty()) {
      std::iter_swap(lanes, nest.loops.rbegin());
    }
  }
  std::ranges::stable_partition(kernel.grid, [](const ir::Axis& axis) { return !axis.across_lanes; });
}

}  // namespace braze::fusion
