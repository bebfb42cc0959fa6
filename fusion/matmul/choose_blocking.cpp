// The cost model of matrix products. A cost is in multiply-adds of whole vectors, on the core that finishes last.
#include <algorithm>

#include "fusion/matmul/contraction.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

using ir::Estimate;
using ir::Expr;

// The depth of a block decides how sums round, so it is the same on all machines. Twice this is up to a tenth faster,
// and gives deep products 1.6 times the error of PyTorch's.
constexpr int64_t deepest_block_bytes = 1024;
// Of codes. A strip of rows this long stays in the L1 cache beside the weights that pass it.
constexpr int64_t most_groups = 64;
// A second factor that stays in its large array is read as this many streams, which prefetchers can follow.
constexpr int64_t most_streams = 32;
// Of panels, on Zen 2, one stream reaches 60% of the memory's bandwidth, two 80% and four all of it.
constexpr int64_t most_panel_streams = 4;
// A core that has more blocks than this gets them in several tasks, so that another can take over.
constexpr int64_t most_blocks_in_one_task = 32;
// A band, packed or summed, takes a small part of the L2 cache, and is still there when it is finished.
constexpr int64_t tallest_band = 96;
// Shallow blocks could be wider, but a band of their sums would push them out of the cache.
constexpr int64_t widest_block_bytes = 2048;
// Rows this close together are as good as packed.
constexpr double nearby_bytes = 256;
// A tile spends its time entering and leaving a shorter loop. Packed rows make the depth one loop.
constexpr double shortest_inner_depth = 16;
// With this many tiles or fewer down each column, packing the second factor would take as long as using it.
constexpr double few_strips = 3;

// For a vector's worth of elements.
constexpr double access_cost = 2, transposed_cost = 8, far_cache_cost = 3;
// For a cache line that comes from beyond the L2 cache, and for one that another core has just written.
constexpr double fetching_cost = 12, foreign_cost = 32;
constexpr double matrix_speedup = 8;  // of AMX over dot products
constexpr double gather_cost_per_lane = 1.5;
constexpr double broadcast_cost = 0.25;  // for each row of a tile, beside its multiply-adds
// A few microseconds, which a second thread must save to be worth waking.
constexpr double waking_cost = 4096;
// Cores do not keep pace, so one finishes about this much of a task after the others. It favours smaller tasks.
constexpr double unevenness = 0.15;
constexpr int64_t most_shares_per_core = 8;
// More than any machine could run. It keeps products of estimated sizes from overflowing.
constexpr int64_t largest_count = int64_t{1} << 40;

Estimate length_of(const Axes& axes) {
  Estimate length = 1;
  for (const ir::Axis& axis : axes) length *= max(ir::estimate(axis.extent), 1);
  return length;
}

ir::Shape estimated_extents(const Axes& axes) {
  ir::Shape extents;
  int64_t room = largest_count;
  for (const ir::Axis& axis : axes) room /= extents.emplace_back(ir::estimate(axis.extent).clamped(1, room)).constant();
  return extents;
}

/// In elements, along the innermost of the axes.
Estimate step_of(const Expr& offset, const Axes& axes) {
  const std::optional<Expr> stride = axes.empty() ? 0 : ir::stride_along(offset, axes.back().id);
  return stride ? ir::estimate(*stride) : std::numeric_limits<double>::infinity();
}

/// How many elements follow each other in memory along the axes.
Estimate run_of(const Expr& offset, const Axes& axes) {
  Expr run = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend() && ir::stride_along(offset, axis->id) == run; ++axis)
    run *= axis->extent;
  return max(ir::estimate(run), 1);
}

/// One choice of which factor is the first.
class Orientation {
 public:
  Orientation(const Contraction& matmul, const Contraction::Side& rows, const Contraction::Side& columns,
              const Cores& cores)
      : matmul_(matmul),
        rows_(rows),
        columns_(columns),
        cores_(cores),
        item_(itemsize(matmul.total.dtype)),
        line_(cache_line / item_),
        lanes_(static_cast<double>(cores.vector_bytes / item_)) {  // NOLINT(bugprone-integer-division): it is exact
    matmul.has_codes() ? choose_for_codes() : choose_packing();
    choose_epilogue();
    choose_tasks();
    choose_streams();
  }

  Estimate cost() const { return cost_; }
  bool has_panels() const { return blocking_.has_panels; }

  /// The sizes that were estimated may be others in each call, so the bands follow from expressions.
  Blocking blocking() const {
    Blocking made = blocking_;
    const ir::Shape columns = extents_of(columns_.axes);
    const ir::Shape depth = extents_of(matmul_.depth);
    made.column_steps = steps_for(columns, made.streams > 0 ? made.streams * column_unit_ : width_, column_unit_);
    made.depth_steps = steps_for(depth, deepest_, line_);
    if (made.streams > 0) {
      made.band_steps = extents_of(rows_.axes);
      made.bands_per_task = 1;
      return made;
    }
    const Expr others = ir::product(extents_of(matmul_.batch)) * ir::product(count_blocks(columns, made.column_steps));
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
  int steps_per_word() const { return blocking_.packs_pairs ? 2 : 1; }

  /// For each element, with lanes along `along`. Loads that are contiguous along `across` are transposed in squares.
  Estimate cost_of(const ir::Block& body, const Axes& along, const Axes& across = {}) const {
    const bool has_squares = seems(length_of(along) >= lanes_);
    Estimate cost = 0;
    for (const ir::Statement& statement : body) {
      const Estimate step = step_of(statement.offset, along);
      if (!statement.accesses_memory() || along.empty() || seems(step < 1)) {
        cost += ir::cost_of(statement) / lanes_;
      } else if (const Estimate run = run_of(statement.offset, along); seems(run > 1)) {
        cost += min(access_cost * ceil(run / lanes_) / run, gather_cost_per_lane);
      } else if (has_squares && seems(run_of(statement.offset, across) >= lanes_)) {
        cost += transposed_cost / lanes_;
      } else if (statement.kind == ir::Statement::Kind::load && seems(ir::estimate(along.back().extent) >= lanes_)) {
        cost += min(access_cost * (step + 1) / lanes_, gather_cost_per_lane);
      } else {
        cost += gather_cost_per_lane;
      }
    }
    return cost;
  }

  void choose_packing() {
    const Axes& depth = matmul_.depth;
    auto is_compact = [&](const ir::Tile::Factor& factor) {
      return seems(step_of(factor.deep, depth) * item_ <= nearby_bytes);
    };
    const std::optional<ir::Tile::Factor> left = as_stored(rows_.factor, rows_.axes, depth);
    blocking_.packs_left =
        !left || !is_compact(*left) || (matmul_.pair && ir::stride_along(left->across, matmul_.pair->id) != Expr(1));

    const std::optional<ir::Tile::Factor> right = as_stored(without_widening(columns_.factor), columns_.axes, depth);
    const bool is_in_vectors = matmul_.pair || (right && columns_.axes.size() == 1 &&
                                                stride_in_runs(right->across, columns_.axes[0], line_) == Expr(1));
    blocking_.has_panels = is_in_vectors && !ir::stride_along(right->across, columns_.axes[0].id);
    if (blocking_.has_panels) column_unit_ = cores_.panel_bytes() / item_;
    // The windows of a convolution overlap, so an image whose rows are whole vectors is smaller than its packed form.
    const bool is_in_rows = right && columns_.axes.size() > 1 && ir::mod(columns_.axes.back().extent, line_) == 0 &&
                            ir::stride_along(right->across, columns_.axes.back().id) == Expr(1);
    const bool is_near = matmul_.pair || ((is_in_vectors || is_in_rows) && is_compact(*right));
    const bool is_streamed =
        is_in_vectors && !is_near && seems(length_of(rows_.axes) <= few_strips * ir::Tile::wide_height);
    blocking_.packs_right = !is_streamed && !is_near;
    deepest_ = is_streamed ? most_streams : deepest_block_bytes / item_;
    if (matmul_.pair) choose_instruction(*right);
    if (matmul_.may_pack_pairs &&
        seems(min(min(length_of(rows_.axes), length_of(columns_.axes)), length_of(depth)) >= shortest_side_for_pairs)) {
      blocking_.instruction = ir::Tile::Instruction::dot_product;
      blocking_.packs_left = blocking_.packs_right = blocking_.packs_pairs = true;
      blocking_.has_panels = false;
      column_unit_ = line_;
      deepest_ = deepest_block_bytes / itemsize(bf16);
    }
    if (blocking_.has_panels && depth.size() > 1 && seems(ir::estimate(depth.back().extent) < shortest_inner_depth))
      blocking_.packs_left = true;

    const double fetched = far_cache_cost / static_cast<double>(line_);
    left_cost_ = blocking_.packs_left ? fetched + cost_of(rows_.factor, depth, rows_.axes) : fetched / 2;
    right_cost_ = blocking_.packs_right ? fetched + cost_of(columns_.factor, columns_.axes, depth) : fetched / 2;
  }

  /// Both factors are read where they lie, unless AMX needs whole squares of rows. For few rows it would gain nothing.
  void choose_for_codes() {
    using enum ir::Tile::Instruction;
    const bool is_low = seems(length_of(rows_.axes) < ir::Tile::matrix_side);
    blocking_.instruction = cores_.byte_products == matrix && is_low ? dot_product : cores_.byte_products.value();
    blocking_.packs_left = blocking_.instruction == matrix;
    blocking_.packs_right = false;
    blocking_.has_panels = true;
    column_unit_ = cores_.panel_bytes() / item_;
    deepest_ = is_low ? deepest_block_bytes / item_ : most_groups;
    words_per_step_ = ir::Tile::Codes::group / item_;
    left_cost_ = gather_cost_per_lane;
  }

  void choose_epilogue() {
    const Estimate plain = cost_of(matmul_.epilogue, columns_.axes);
    const Estimate flipped = cost_of(matmul_.epilogue, rows_.axes) +
                             transposed_cost * ceil(length_of(columns_.axes) / lanes_) / length_of(columns_.axes);
    blocking_.flips = seems(flipped < plain);
    epilogue_cost_ = min(plain, flipped);
  }

  /// AMX reads whole squares. So the rows are packed, and `pack_weights` has padded the columns.
  void choose_instruction(const ir::Tile::Factor& right) {
    using enum ir::Tile::Instruction;
    constexpr int side = ir::Tile::matrix_side;
    const ir::Axis& innermost = matmul_.depth.back();
    const bool has_squares = ir::mod(innermost.extent, side) == 0 && ir::stride_along(right.deep, innermost.id);
    blocking_.instruction = cores_.bf16_products == matrix && has_squares ? matrix : dot_product;
    blocking_.packs_left |= blocking_.instruction == matrix;
  }

  /// Bands of even heights, so that a task with `share` rows has a whole number of them.
  ir::Shape band_steps(const ir::Shape& rows, const Expr& share, int64_t width) const {
    return steps_for(rows, ir::ceildiv(share, ir::ceildiv(share, tallest_band)), band_unit(share, width));
  }

  int64_t band_unit(const Expr& share, int64_t width) const {
    if (blocking_.instruction == ir::Tile::Instruction::matrix) return ir::Tile::matrix_side;
    // Strips of two heights make up any known number of rows.
    if (blocking_.has_panels && share.is_constant()) return 1;
    const bool is_narrow = width * item_ <= cores_.panel_bytes() - cores_.vector_bytes;
    return is_narrow ? ir::Tile::narrow_height : ir::Tile::wide_height;
  }

  /// Their sums wait for the next block of the depth, and should not have far to come back from.
  Expr most_bands(const Expr& band, int64_t width) const {
    return ir::max(ir::floordiv(cores_.cache_bytes / (width * item_), band), 1);
  }

  /// A block of the second factor takes up to half of the L2 cache. More blocks than that needs may share out better.
  void choose_tasks() {
    const ir::Shape columns = estimated_extents(columns_.axes);
    const ir::Shape rows = estimated_extents(rows_.axes);
    const ir::Shape depth = estimated_extents(matmul_.depth);
    const ir::Shape depth_steps = steps_for(depth, deepest_, line_);
    const bool is_deep = ir::product(count_blocks(depth, depth_steps)) != 1;
    const int64_t fitting =
        std::min(cores_.cache_bytes / 2 * steps_per_word() / words_per_step_ / ir::product(depth_steps).constant(),
                 widest_block_bytes);
    const int64_t widest = std::max<int64_t>(fitting / cores_.panel_bytes(), 1) * cores_.panel_bytes() / item_;
    const Estimate column_count = length_of(columns_.axes);
    const Estimate row_count = length_of(rows_.axes);
    const Estimate batch = length_of(matmul_.batch);

    const Estimate fewest = ceil(column_count / widest);
    for (int64_t more = 0; more < 2 * cores_.count; ++more) {
      const int64_t wanted = ceil(column_count / (fewest + more)).clamped(1, widest);
      const int64_t most = (wanted + column_unit_ - 1) / column_unit_ * column_unit_;
      const ir::Shape steps = steps_for(columns, most, column_unit_);
      const int64_t width = ir::product(steps).constant();
      const Estimate others = batch * ir::estimate(ir::product(count_blocks(columns, steps)));
      const Estimate least = is_deep ? ceil(row_count / ir::estimate(most_bands(1, most))) : 1;
      for (const Estimate shares : counts_of_shares(least)) {
        const ir::Shape band = band_steps(rows, ceil(row_count / shares).clamped(1, largest_count), most);
        const Estimate bands = ir::estimate(ir::product(count_blocks(rows, band)));
        const Estimate per_task = ceil(bands / shares);
        const Estimate height = min(per_task * ir::estimate(ir::product(band)), row_count);
        const Estimate cost = cost_of(Tasks{others * ceil(bands / per_task), batch * ceil(bands / per_task), height,
                                            ir::estimate(ir::product(band)), width});
        if (seems(cost >= cost_)) continue;
        cost_ = cost;
        width_ = most;
        tasks_ = (others * shares).clamped(1, largest_count);
      }
    }
  }

  /// So few rows wait for memory, which a core reads fastest as several long streams. Their number evens out the tasks.
  void choose_streams() {
    const Expr rows = ir::product(extents_of(rows_.axes));
    if (!matmul_.has_packed_weights || !blocking_.has_panels ||
        blocking_.instruction == ir::Tile::Instruction::matrix || !rows.is_constant() || rows == 0 ||
        !columns_.axes[0].extent.is_constant())
      return;
    const int64_t panels = ir::ceildiv(columns_.axes[0].extent, column_unit_).constant();
    const int64_t held =
        rows == 1 ? 1 : rows.constant() + (matmul_.has_codes() ? 2 : 1);  // vectors, for each of columns
    const int64_t most =
        std::min({(cores_.registers - 1) / held / cores_.tile_vectors(), most_panel_streams, panels / cores_.count});
    int64_t fewest = std::numeric_limits<int64_t>::max();  // panels, of the core with the most
    for (int64_t streams = most; streams >= std::max<int64_t>(most - 1, 2); --streams) {
      const int64_t blocks = ir::ceildiv(panels, streams * cores_.count).constant();
      if (blocks * streams >= fewest) continue;
      fewest = blocks * streams;
      blocking_.streams = streams;
      blocking_.blocks_per_task =
          blocks <= most_blocks_in_one_task ? blocks : ir::ceildiv(blocks, most_shares_per_core).constant();
    }
  }

  /// Into how many the rows might be cut. With nothing to pack again for each, that can be several for every core.
  std::vector<Estimate> counts_of_shares(Estimate least) const {
    std::vector<Estimate> counts;
    for (int64_t extra = 0; extra <= cores_.count; ++extra) counts.push_back(least + extra);
    for (int64_t each = 1; blocking_.has_panels && each <= most_shares_per_core; each *= 2)
      counts.push_back(ceil(least / cores_.count) * cores_.count * each);
    return counts;
  }

  struct Tasks {
    Estimate count, shares;  // the second have different rows
    Estimate height, band, width;
  };

  /// With nothing to pack, what counts is how often the panels are fetched, and which core last had the rows.
  Estimate cost_of_traffic(const Tasks& tasks) const {
    const Estimate depth = length_of(matmul_.depth) * words_per_step_;
    const bool stays = seems(length_of(columns_.axes) * depth * item_ * 2 <= cores_.cache_bytes);
    const Estimate passes = ceil(tasks.height / tasks.band) * far_cache_cost + (stays ? 0 : fetching_cost);
    const Estimate foreign = max(1 + -1 * tasks.shares / cores_.count, 0) * foreign_cost;
    const Estimate each_row = (depth + tasks.width + line_) * fetching_cost +
                              (depth * min(cores_.count / tasks.count, 1) + tasks.width) * foreign;
    return (depth * tasks.width * passes + tasks.height * each_row) / line_;
  }

  Estimate cost_of(const Tasks& tasks) const {
    const auto& [count, shares, height, band, width] = tasks;
    const Estimate panels = ceil(width * item_ / cores_.panel_bytes());
    const Estimate each_row =
        (ceil(width / lanes_) + broadcast_cost * panels) /
            (blocking_.instruction == ir::Tile::Instruction::matrix ? matrix_speedup : steps_per_word()) +
        left_cost_;
    const Estimate each = length_of(matmul_.depth) * words_per_step_ * (height * each_row + width * right_cost_) +
                          height * width * epilogue_cost_ + (blocking_.has_panels ? cost_of_traffic(tasks) : 0);
    return seems(count > 1) ? (ceil(count / cores_.count) + unevenness) * each + waking_cost : each;
  }

  const Contraction& matmul_;
  const Contraction::Side &rows_, &columns_;
  const Cores& cores_;
  int64_t item_, line_;
  double lanes_;
  int64_t column_unit_ = line_;  // a whole panel, if the second factor lies in such

  Blocking blocking_;
  Estimate left_cost_ = 0, right_cost_ = 0, epilogue_cost_ = 0;  // for each element
  int64_t words_per_step_ = 1;                                   // of the depth
  int64_t deepest_ = 1, width_ = 1, tasks_ = 1;
  Estimate cost_ = std::numeric_limits<double>::infinity();
};

}  // namespace

Blocking choose_blocking(Contraction& contraction, const Cores& cores) {
  const Orientation given(contraction, contraction.rows, contraction.columns, cores);
  if (contraction.pair || contraction.has_codes()) return given.blocking();
  const Orientation swapped(contraction, contraction.columns, contraction.rows, cores);
  const bool swaps =
      given.has_panels() == swapped.has_panels() ? seems(swapped.cost() < given.cost()) : swapped.has_panels();
  Blocking blocking = (swaps ? swapped : given).blocking();
  if (swaps) std::swap(contraction.rows, contraction.columns);
  return blocking;
}

}  // namespace braze::fusion
