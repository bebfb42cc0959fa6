// The cost model of matrix products. A cost is in multiply-adds of whole vectors, on the core that finishes last.
#include <algorithm>
#include <cmath>

#include "fusion/contraction.hpp"
#include "ir/bounds.hpp"

namespace braze::fusion {
namespace {

using ir::Expr;

// The depth of a block decides how sums round, so it is the same on all machines. Twice this is up to a tenth faster,
// and gives deep products 1.6 times the error of PyTorch's.
constexpr int64_t deepest_block_bytes = 1024;
// A second factor that stays in its large array is read as this many streams, which prefetchers can follow.
constexpr int64_t most_streams = 32;
// A band, packed or summed, takes a small part of the L2 cache, and is still there when it is finished.
constexpr int64_t tallest_band = 96;
// Shallow blocks could be wider, but a band of their sums would push them out of the cache.
constexpr int64_t widest_block_bytes = 2048;
// Rows this close together are as good as packed.
constexpr double nearby_bytes = 256;
// With this many tiles or fewer down each column, packing the second factor would take as long as using it.
constexpr double few_strips = 3;

// For a vector's worth of elements.
constexpr double access_cost = 2, transposed_cost = 8, far_cache_cost = 3;
constexpr double gather_cost_per_lane = 1.5;
constexpr double broadcast_cost = 0.25;  // for each row of a tile, beside its multiply-adds
// A few microseconds, which a second thread must save to be worth waking.
constexpr double waking_cost = 4096;
// Cores do not keep pace, so one finishes about this much of a task after the others. It favours smaller tasks.
constexpr double unevenness = 0.15;

double length_of(const Axes& axes) {
  double length = 1;
  for (const ir::Axis& axis : axes) length *= std::max(ir::estimate(axis.extent), 1.0);
  return length;
}

ir::Shape estimated_extents(const Axes& axes) {
  ir::Shape extents;
  for (const ir::Axis& axis : axes) extents.emplace_back(static_cast<int64_t>(ir::estimate(axis.extent)));
  return extents;
}

/// In elements, along the innermost of the axes.
double step_of(const Expr& offset, const Axes& axes) {
  const std::optional<Expr> stride = axes.empty() ? 0 : ir::stride_along(offset, axes.back().id);
  return stride ? ir::estimate(*stride) : std::numeric_limits<double>::infinity();
}

/// How many elements follow each other in memory along the axes.
double run_of(const Expr& offset, const Axes& axes) {
  Expr run = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend() && ir::stride_along(offset, axis->id) == run; ++axis)
    run *= axis->extent;
  return std::max(ir::estimate(run), 1.0);
}

/// One choice of which factor is the first.
class Orientation {
 public:
  Orientation(const Contraction& product, const Contraction::Side& rows, const Contraction::Side& columns,
              const Cores& cores)
      : product_(product),
        rows_(rows),
        columns_(columns),
        cores_(cores),
        item_(itemsize(product.total.dtype)),
        line_(cache_line / item_),
        lanes_(static_cast<double>(cores.vector_bytes / item_)) {  // NOLINT(bugprone-integer-division): it is exact
    choose_packing();
    choose_tasks();
  }

  double cost() const { return cost_; }

  /// The sizes that were estimated may be others in each call, so the bands follow from expressions.
  Blocking blocking() const {
    Blocking made = blocking_;
    const ir::Shape columns = extents_of(columns_.axes);
    const ir::Shape depth = extents_of(product_.depth);
    made.column_steps = steps_for(columns, width_, line_);
    made.depth_steps = steps_for(depth, deepest_, line_);
    const Expr others = ir::product(extents_of(product_.batch)) * ir::product(count_blocks(columns, made.column_steps));
    const ir::Shape rows = extents_of(rows_.axes);
    const Expr shares = ir::ceildiv(tasks_, ir::max(others, 1));
    const Expr share = ir::max(ir::ceildiv(ir::product(rows), shares), 1);
    made.band_steps = band_steps(rows, share, width_);
    made.bands_per_task = ir::ceildiv(ir::product(count_blocks(rows, made.band_steps)), shares);
    if (ir::product(count_blocks(depth, made.depth_steps)) != 1)
      made.bands_per_task = ir::min(made.bands_per_task, most_bands(ir::product(made.band_steps), width_));
    return made;
  }

 private:
  /// For each element, with lanes along `along`. Loads that are contiguous along `across` are transposed in squares.
  double cost_of(const ir::Block& body, const Axes& along, const Axes& across = {}) const {
    const bool has_squares = length_of(along) >= lanes_;
    double cost = 0;
    for (const ir::Statement& statement : body) {
      const double step = step_of(statement.offset, along);
      if (!statement.accesses_memory() || step == 0) {
        cost += ir::cost_of(statement) / lanes_;
      } else if (const double run = run_of(statement.offset, along); run > 1) {
        cost += std::min(access_cost * std::ceil(run / lanes_) / run, gather_cost_per_lane);
      } else if (has_squares && run_of(statement.offset, across) >= lanes_) {
        cost += transposed_cost / lanes_;
      } else if (statement.kind == ir::Statement::Kind::load && ir::estimate(along.back().extent) >= lanes_) {
        cost += std::min(access_cost * (step + 1) / lanes_, gather_cost_per_lane);
      } else {
        cost += gather_cost_per_lane;
      }
    }
    return cost;
  }

  void choose_packing() {
    const Axes& depth = product_.depth;
    auto is_compact = [&](const ir::Tile::Factor& factor) {
      return step_of(factor.deep, depth) * item_ <= nearby_bytes;
    };
    const std::optional<ir::Tile::Factor> left = as_stored(rows_.factor, rows_.axes, depth);
    blocking_.packs_left = !left || !is_compact(*left);

    const std::optional<ir::Tile::Factor> right = as_stored(columns_.factor, columns_.axes, depth);
    const bool is_in_vectors =
        right && columns_.axes.size() == 1 && ir::stride_along(right->across, columns_.axes[0].id) == Expr(1);
    const bool is_streamed =
        is_in_vectors && !is_compact(*right) && length_of(rows_.axes) <= few_strips * ir::Tile::wide_height;
    blocking_.packs_right = !is_streamed && !(is_in_vectors && is_compact(*right));
    deepest_ = is_streamed ? most_streams : deepest_block_bytes / item_;

    const double fetched = far_cache_cost / static_cast<double>(line_);
    left_cost_ = blocking_.packs_left ? fetched + cost_of(rows_.factor, depth, rows_.axes) : fetched / 2;
    right_cost_ = blocking_.packs_right ? fetched + cost_of(columns_.factor, columns_.axes, depth) : fetched / 2;
    const double plain = cost_of(product_.finish, columns_.axes);
    const double flipped = cost_of(product_.finish, rows_.axes) +
                           transposed_cost * std::ceil(length_of(columns_.axes) / lanes_) / length_of(columns_.axes);
    blocking_.flips = flipped < plain;
    finish_cost_ = std::min(plain, flipped);
  }

  /// Bands of even heights, so that a task with `share` rows has a whole number of them.
  ir::Shape band_steps(const ir::Shape& rows, const Expr& share, int64_t width) const {
    const bool is_narrow = width * item_ <= cores_.panel_bytes - cores_.vector_bytes;
    return steps_for(rows, ir::ceildiv(share, ir::ceildiv(share, tallest_band)),
                     is_narrow ? ir::Tile::narrow_height : ir::Tile::wide_height);
  }

  /// Their sums wait for the next block of the depth, and should not have far to come back from.
  Expr most_bands(const Expr& band, int64_t width) const {
    return ir::max(ir::floordiv(cores_.cache_bytes / (width * item_), band), 1);
  }

  /// A block of the second factor takes up to half of the L2 cache. More blocks than that needs may share out better.
  void choose_tasks() {
    const ir::Shape columns = estimated_extents(columns_.axes);
    const ir::Shape rows = estimated_extents(rows_.axes);
    const ir::Shape depth = estimated_extents(product_.depth);
    const ir::Shape depth_steps = steps_for(depth, deepest_, line_);
    const bool is_deep = ir::product(count_blocks(depth, depth_steps)) != 1;
    const int64_t fitting = std::min(cores_.cache_bytes / 2 / ir::product(depth_steps).constant(), widest_block_bytes);
    const int64_t widest = std::max<int64_t>(fitting / cores_.panel_bytes, 1) * cores_.panel_bytes / item_;
    const double column_count = length_of(columns_.axes);
    const double row_count = length_of(rows_.axes);
    const double batch = length_of(product_.batch);

    const double fewest = std::ceil(column_count / static_cast<double>(widest));
    for (int64_t more = 0; more < 2 * cores_.count; ++more) {
      const auto wanted = static_cast<int64_t>(std::ceil(column_count / (fewest + static_cast<double>(more))));
      const int64_t most = (wanted + line_ - 1) / line_ * line_;
      const ir::Shape steps = steps_for(columns, most, line_);
      const int64_t width = ir::product(steps).constant();
      const double others = batch * ir::estimate(ir::product(count_blocks(columns, steps)));
      const double least = is_deep ? std::ceil(row_count / ir::estimate(most_bands(1, most))) : 1;
      for (int64_t extra = 0; extra <= cores_.count; ++extra) {
        const double shares = least + static_cast<double>(extra);
        const ir::Shape band = band_steps(rows, static_cast<int64_t>(std::ceil(row_count / shares)), most);
        const double bands = ir::estimate(ir::product(count_blocks(rows, band)));
        const double per_task = std::ceil(bands / shares);
        const double height = std::min(per_task * ir::estimate(ir::product(band)), row_count);
        const double cost = cost_of_tasks(others * std::ceil(bands / per_task), height, static_cast<double>(width));
        if (cost >= cost_) continue;
        cost_ = cost;
        width_ = most;
        constexpr double most_tasks = 0x1p40;  // keeps the cast in range
        tasks_ = static_cast<int64_t>(std::min(others * shares, most_tasks));
      }
    }
  }

  double cost_of_tasks(double tasks, double height, double width) const {
    const double panels = std::ceil(width * static_cast<double>(item_) / static_cast<double>(cores_.panel_bytes));
    const double each_row = std::ceil(width / lanes_) + broadcast_cost * panels + left_cost_;
    const double each =
        length_of(product_.depth) * (height * each_row + width * right_cost_) + height * width * finish_cost_;
    return (std::ceil(tasks / static_cast<double>(cores_.count)) + (tasks > 1 ? unevenness : 0)) * each +
           (tasks > 1 ? waking_cost : 0);
  }

  const Contraction& product_;
  const Contraction::Side &rows_, &columns_;
  const Cores& cores_;
  int64_t item_, line_;
  double lanes_;

  Blocking blocking_;
  double left_cost_ = 0, right_cost_ = 0, finish_cost_ = 0;  // for each element
  int64_t deepest_ = 1, width_ = 1, tasks_ = 1;
  double cost_ = std::numeric_limits<double>::infinity();
};

}  // namespace

Blocking choose_blocking(Contraction& contraction, const Cores& cores) {
  const Orientation given(contraction, contraction.rows, contraction.columns, cores);
  const Orientation swapped(contraction, contraction.columns, contraction.rows, cores);
  const bool swaps = swapped.cost() < given.cost();
  Blocking blocking = (swaps ? swapped : given).blocking();
  if (swaps) std::swap(contraction.rows, contraction.columns);
  return blocking;
}

}  // namespace braze::fusion
