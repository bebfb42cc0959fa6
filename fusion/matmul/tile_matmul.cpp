// A contraction as blocks of a matrix product. Packing a factor is a loop nest over its own statements, so views, casts
// and padding cost no pass of their own.
#include <algorithm>
#include <ranges>
#include <utility>

#include "fusion/loops/statement_writer.hpp"
#include "fusion/matmul/contraction.hpp"
#include "fusion/matmul/narrow_factors.hpp"
#include "fusion/matmul/odd_columns.hpp"
#include "ir/expr/bounds.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

using ir::Expr;
using Codes = ir::Tile::Codes;

// Twice this is a tenth slower, since a core can wait for only so many lines at once.
constexpr int lookahead_bytes = 512;

Axes joined(Axes first, const Axes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// One block of some axes, laid out as one dimension.
struct Cut {
  Axes within{};  // those of extent 1 are left out
  Expr position = 0, length = 1, longest = 1;
  std::optional<Expr> last_extent{};  // if the innermost has points that are only padding: how many are not

  /// An offset along `line`, which runs through the whole block.
  Expr along(const ir::Axis& line, Expr offset) const {
    const ir::Index digits = ir::unflatten(line.variable(), extents_of(within));
    for (size_t i = 0; i < within.size(); ++i) offset = ir::substitute_axis(offset, within[i].id, digits[i]);
    return ir::recombine(offset);
  }
};

class Tiler : StatementWriter {
 public:
  Tiler(LoopNests& kernel, Contraction matmul)
      : StatementWriter(kernel, matmul.total.dtype),
        matmul_(std::move(matmul)),
        blocking_(choose_blocking(matmul_, kernel.target.cores)),
        line_(cache_line / itemsize(dtype_)) {}

  ir::Block run() {
    const Expr blocks = count(matmul_.columns.axes, blocking_.column_steps);
    const ir::Axis column_share = new_axis(ir::ceildiv(blocks, blocking_.blocks_per_task));
    const ir::Axis own_block = new_axis(
        blocking_.blocks_per_task == 1 ? 1
                                       : length_of_block(blocks, column_share.variable(), blocking_.blocks_per_task));
    const Expr column_block = column_share.variable() * blocking_.blocks_per_task + own_block.variable();
    const ir::Axis depth_block = new_axis(count(matmul_.depth, blocking_.depth_steps));
    const Expr bands = count(matmul_.rows.axes, blocking_.band_steps);
    const Expr per_task = blocking_.bands_per_task;
    const ir::Axis share = new_axis(ir::ceildiv(bands, per_task));
    const ir::Axis band = new_axis(length_of_block(bands, share.variable(), per_task));
    columns_ = blocking_.streams > 0 ? cut_streams(blocks, column_block)
                                     : cut(matmul_.columns.axes, blocking_.column_steps, column_block);
    depth_ = cut(matmul_.depth, blocking_.depth_steps, depth_block.variable());
    rows_ = cut(matmul_.rows.axes, blocking_.band_steps, share.variable() * per_task + band.variable());

    // Only where sums wait for a further block does each band need a place of its own.
    const Expr waits = ir::min(depth_block.extent - 1, 1);
    pitch_ = pitch_for(columns_.longest, dtype_);
    const Expr band_elements = in_whole_lines(rows_.longest + 1) * pitch_;
    sums_ = add_scratch((waits * (per_task - 1) + 1) * band_elements);
    first_sum_ = waits * band.variable() * band_elements;

    ir::Tile tile{new_axis(rows_.length), new_axis(columns_.length), depth_.within, {}, {}, {}};
    tile.instruction = blocking_.instruction;
    tile.result = first_sum_ + tile.row.variable() * pitch_;
    if (blocking_.packs_pairs) tile.depth = {new_axis(ir::ceildiv(depth_.length, 2))};
    ir::Block each_block = blocking_.packs_pairs ? pack_right_pairs(tile) : provide_right(tile);
    ir::Block each_band = blocking_.packs_pairs ? pack_left_pairs(tile)
                          : matmul_.has_codes() ? provide_codes(tile)
                                                : provide_left(tile);
    ir::Block once = own_block.extent != 1 && depth_block.extent == 1 ? std::exchange(each_band, {}) : ir::Block();
    if (blocking_.has_panels) tile.panel = static_cast<int>(kernel_.target.cores.panel_bytes() / itemsize(dtype_));
    if (blocking_.streams > 0) {
      tile.lookahead = lookahead_bytes;
      tile.is_read_once = kernel_.target.cores.streams_weights;
    }
    join_depth(tile);
    add_prefetches(tile);
    if (const int64_t odd = count_odd_columns(kernel_, tile, matmul_.columns.axes, rows_.longest, depth_.longest)) {
      const Expr& step = blocking_.column_steps[0];
      const Expr kept = ir::min(matmul_.columns.axes[0].extent - odd - column_block * step, step);
      OddColumns taken = take_odd_columns(kernel_, tile, kept, depth_.longest, sums_, depth_block.variable());
      append(each_block, std::move(taken.pack));
      append(each_band, std::move(taken.multiply));
    }
    each_band.push_back(multiply(std::move(tile), sums_, dtype_, depth_block.variable()));
    append(each_band, at_last_step(depth_block, make_epilogue()));
    append(each_block, repeated(band, std::move(each_band)));

    // Neighbouring tasks go to one thread, which then reads only its own part of the longer side.
    auto length = [](const Contraction::Side& side) { return ir::estimate(ir::product(extents_of(side.axes))); };
    const bool keeps_rows = blocking_.has_panels || seems(length(matmul_.rows) > length(matmul_.columns));
    kernel_.grid = joined(matmul_.batch, keeps_rows ? Axes{share, column_share} : Axes{column_share, share});
    drop_unit_axes(kernel_.grid);
    append(once, repeated(own_block, repeated(depth_block, std::move(each_block))));
    return once;
  }

 private:
  Expr in_whole_lines(const Expr& length) const { return ir::ceildiv(length, line_) * line_; }

  static Expr count(const Axes& axes, const ir::Shape& steps) {
    return ir::product(count_blocks(extents_of(axes), steps));
  }

  static Expr length_of_block(const Expr& whole, const Expr& number, const Expr& step) {
    return whole.is_constant() && whole != 0 && ir::mod(whole, step) == 0 ? step : ir::min(whole - number * step, step);
  }

  /// Rewrites the statements for the block of this number.
  Cut cut(const Axes& axes, const ir::Shape& steps, const Expr& number) {
    const ir::Index digits = ir::unflatten(number, count_blocks(extents_of(axes), steps));
    Cut made;
    for (size_t i = 0; i < axes.size(); ++i) {
      const ir::Axis within = new_axis(length_of_block(axes[i].extent, digits[i], steps[i]));
      if (within.extent != 1) made.within.push_back(within);
      made.position = made.position * within.extent + within.variable();
      made.length *= within.extent;
      made.longest *= steps[i];
      for (ir::Block* body : {&matmul_.rows.factor, &matmul_.rows.scale, &matmul_.columns.factor,
                              &matmul_.columns.scale, &matmul_.epilogue})
        replace(*body, axes[i], digits[i] * steps[i] + within.variable());
    }
    return made;
  }

  /// A stream that runs out of panels repeats the last, which the epilogue leaves alone.
  Cut cut_streams(const Expr& blocks, const Expr& number) {
    const ir::Axis& columns = matmul_.columns.axes.front();
    const int64_t width = kernel_.target.cores.panel_bytes() / itemsize(dtype_);
    const ir::Axis stream = new_axis(blocking_.streams), lane = new_axis(width);
    const Expr panel = stream.variable() * blocks + number;
    const Expr read = ir::min(panel, ir::ceildiv(columns.extent, width) - 1);
    for (ir::Block* body : {&matmul_.columns.factor, &matmul_.columns.scale})
      replace(*body, columns, read * width + lane.variable());
    replace(matmul_.epilogue, columns, panel * width + lane.variable());
    const Expr length = stream.extent * width;
    Cut made{{stream, lane}, stream.variable() * width + lane.variable(), length, length};
    if (blocks * length != columns.extent)
      made.last_extent = ir::max(ir::min(columns.extent - panel * width, width), 0);
    return made;
  }

  static void replace(ir::Block& body, const ir::Axis& axis, const Expr& replacement) {
    for (ir::Statement& statement : body)
      statement.offset = ir::substitute_axis(statement.offset, axis.id, replacement);
  }

  ir::Tile::Factor in_place(const ir::Block& factor, const Cut& side, const ir::Axis& line) const {
    ir::Tile::Factor stored = as_stored(factor, side.within, depth_.within).value();
    stored.across =
        side.along(line, matmul_.pair ? ir::substitute_axis(stored.across, matmul_.pair->id, 0) : stored.across);
    return stored;
  }

  ir::Block provide_left(ir::Tile& tile) {
    if (!blocking_.packs_left) {
      tile.left = in_place(matmul_.rows.factor, rows_, tile.row);
      return {};
    }
    const DType dtype = matmul_.rows.factor.back().dtype;
    const int group = tile.interleaving();
    const Expr pitch = pitch_for(depth_.longest * group, dtype);
    const Expr rows = tile.instruction == ir::Tile::Instruction::matrix ? in_whole_lines(rows_.longest) : rows_.longest;
    tile.left = {add_scratch(rows * pitch, dtype), tile.row.variable() * pitch, depth_.position * group};
    Axes loops = joined(rows_.within, depth_.within);
    if (matmul_.pair) loops.push_back(*matmul_.pair);
    return pack(matmul_.rows.factor, std::move(loops), tile.left.buffer,
                rows_.position * pitch + tile.left.deep + (matmul_.pair ? matmul_.pair->variable() : 0));
  }

  /// In place of `provide_left`.
  ir::Block provide_codes(ir::Tile& tile) {
    Codes& codes = tile.codes.emplace(Codes{.left_scales = in_place(matmul_.rows.scale, rows_, tile.row),
                                            .right_scales = in_place(matmul_.columns.scale, columns_, tile.column),
                                            .pitch = static_cast<int>(kernel_.target.cores.panel_bytes())});
    tile.left = in_place(matmul_.rows.factor, rows_, tile.row);
    const ir::Axis element = new_axis(Codes::group);
    const Axes loops = joined(joined({tile.row}, depth_.within), {element});
    auto load_byte = [&, stored = tile.left](ir::Block& block) {
      return load(block, stored.buffer, stored.across + stored.deep + element.variable());
    };
    ir::Block made;
    if (blocking_.packs_left) {
      const Expr pitch = pitch_for(depth_.longest * Codes::group, i8);
      tile.left = {add_scratch(in_whole_lines(rows_.longest) * pitch, i8), tile.row.variable() * pitch,
                   depth_.position * Codes::group};
      load_byte(made);
      made = pack(std::move(made), loops, tile.left.buffer, tile.left.across + tile.left.deep + element.variable());
    }
    const bool has_nibbles = dtype_of(tile.right.buffer) == u8;
    if (!has_nibbles && tile.instruction != ir::Tile::Instruction::dot_product) return made;

    codes.excess = {add_scratch(rows_.longest * depth_.longest, i32), tile.row.variable() * depth_.longest,
                    depth_.position};
    StatementWriter words(kernel_, i32);
    Nest sum{loops};
    const ir::Accumulator total{kernel_.value_count++, words.apply(sum.body, ir::Op::cast, {load_byte(sum.body)}),
                                ir::Combine::add, i32};
    ir::Block& end = sum.reductions.emplace_back(Reduction{total, loops.size() - 1}).epilogue;
    const ir::Value zero = words.constant(end, has_nibbles ? Codes::nibble_zero : 128);
    store(end, codes.excess.buffer, codes.excess.across + codes.excess.deep,
          words.apply(end, ir::Op::mul, {total.result, zero}));
    append(made, lower_alone(kernel_, std::move(sum)));
    return made;
  }

  ir::Block provide_right(ir::Tile& tile) {
    if (!blocking_.packs_right) {
      tile.right = in_place(without_widening(matmul_.columns.factor), columns_, tile.column);
      return {};
    }
    const int64_t panel = kernel_.target.cores.panel_bytes() / itemsize(dtype_);
    if (columns_.within.size() == 1 && !ir::provably_at_most(columns_.length, panel)) return pack_panels(tile, panel);
    const Expr pitch = ir::provably_at_most(columns_.length, panel) ? in_whole_lines(columns_.longest) : pitch_;
    tile.right = {add_scratch(depth_.longest * pitch), tile.column.variable(), depth_.position * pitch};
    return pack(matmul_.columns.factor, joined(depth_.within, columns_.within), tile.right.buffer,
                depth_.position * pitch + columns_.position);
  }

  /// Each as wide as a tile, which then reads memory in order.
  ir::Block pack_panels(ir::Tile& tile, int64_t width) {
    const ir::Axis panel = new_axis(ir::ceildiv(columns_.length, width));
    const ir::Axis lane = new_axis(block_length(columns_.length, panel.variable() * width, width));
    const Expr panel_elements = depth_.longest * width + line_;  // the line keeps panels from sharing cache sets
    const Expr column = tile.column.variable();
    tile.right = {add_scratch(ir::ceildiv(columns_.longest, width) * panel_elements),
                  ir::floordiv(column, width) * panel_elements + ir::mod(column, width), depth_.position * width};
    replace(matmul_.columns.factor, columns_.within.front(), panel.variable() * width + lane.variable());
    const Expr offset = panel.variable() * panel_elements + depth_.position * width + lane.variable();
    const Expr& source = matmul_.columns.factor.front().offset;
    if (ir::stride_along(source, lane.id) != Expr(1))
      return repeated(panel, pack(matmul_.columns.factor, joined(depth_.within, {lane}), tile.right.buffer, offset));
    // A factor that is contiguous along the columns is read a whole row at a time.
    ir::Block body = repeated(panel, pack(matmul_.columns.factor, {lane}, tile.right.buffer, offset));
    for (const ir::Axis& axis : std::views::reverse(depth_.within)) body = repeated(axis, std::move(body));
    return body;
  }

  bool has_whole_pairs() const { return ir::mod(depth_.length, 2) == 0; }

  /// A row's neighbours are pairs as they lie. An odd depth gets a zero, on both sides.
  ir::Block pack_left_pairs(ir::Tile& tile) {
    const Expr pitch = pitch_for(depth_.longest + 1, bf16);
    tile.left = {add_scratch(rows_.longest * pitch, bf16), tile.row.variable() * pitch, tile.depth[0].variable() * 2};
    ir::Block made = pack(without_widening(matmul_.rows.factor), joined(rows_.within, depth_.within), tile.left.buffer,
                          rows_.position * pitch + depth_.position);
    if (has_whole_pairs()) return made;
    ir::Block zero;
    StatementWriter(kernel_, bf16).constant(zero, 0);
    append(made, pack(std::move(zero), rows_.within, tile.left.buffer, rows_.position * pitch + depth_.length));
    return made;
  }

  /// Interleaves two rows at a time. A factor whose rows are not whole vectors is packed plainly first.
  ir::Block pack_right_pairs(ir::Tile& tile) {
    ir::Statement source = matmul_.columns.factor.front();
    const ir::Axis step = tile.depth[0], line = new_axis(depth_.length);
    Axes columns = columns_.within;
    Expr column = columns_.position;
    ir::Block made;
    if (!columns.empty() && ir::stride_along(source.offset, columns.back().id) == Expr(1) &&
        (columns.size() == 1 || ir::mod(columns.back().extent, line_) == 0)) {
      source.offset = depth_.along(line, source.offset);
    } else {
      const Expr pitch = pitch_for(columns_.longest, bf16);
      const int plain = add_scratch(depth_.longest * pitch, bf16);
      made = pack({source}, joined(depth_.within, columns), plain, depth_.position * pitch + column);
      columns = {new_axis(in_whole_lines(columns_.length))};
      column = columns[0].variable();
      source.buffer = plain;
      source.offset = line.variable() * pitch + column;
    }
    tile.right = {add_scratch(ir::ceildiv(depth_.longest, 2) * 2 * pitch_, bf16), tile.column.variable() * 2,
                  step.variable() * 2 * pitch_};
    StatementWriter narrow(kernel_, bf16);
    ir::Block body;
    std::array<ir::Value, 2> values{};
    for (const int half : {0, 1}) {
      const Expr position = step.variable() * 2 + half;
      const bool is_there = half == 0 || has_whole_pairs();
      const Expr read = is_there ? position : ir::min(position, depth_.length - 1);
      values[half] = load(body, source.buffer, ir::substitute_axis(source.offset, line.id, read));
      if (is_there) continue;
      const ir::Value is_past = is_zero(body, depth_.length - position);
      values[half] = narrow.apply(body, ir::Op::select, {is_past, narrow.constant(body, 0), values[half]});
    }
    for (const int half : {0, 1}) store(body, tile.right.buffer, tile.right.deep + column * 2 + half, values[half]);
    append(made, repeated(step, lower(columns, std::move(body))));
    return made;
  }

  /// Makes the depth one loop, if both factors are contiguous through its axes.
  void join_depth(ir::Tile& tile) {
    if (tile.depth.size() < 2 || tile.codes) return;
    auto step_of = [&](const Expr& deep) { return ir::stride_along(deep, tile.depth.back().id).value_or(0); };
    const Expr left = step_of(tile.left.deep);
    const Expr right = step_of(tile.right.deep);
    if (tile.left.deep != depth_.position * left || tile.right.deep != depth_.position * right) return;
    tile.depth = {new_axis(depth_.length)};
    tile.left.deep = tile.depth.front().variable() * left;
    tile.right.deep = tile.depth.front().variable() * right;
  }

  /// The epilogue has no arithmetic to hide its waits for memory behind.
  void add_prefetches(ir::Tile& tile) const {
    if (blocking_.flips || columns_.within.size() != 1 || rows_.within.empty()) return;
    const ir::Axis& column = columns_.within.front();
    for (const ir::Statement& access : matmul_.epilogue) {
      if (!access.accesses_memory() || access.offset.contains(ir::AtomKind::loaded) ||
          ir::stride_along(access.offset, column.id) != Expr(1) ||
          !access.offset.contains(ir::AtomKind::axis, rows_.within.back().id) ||
          std::ranges::count(tile.prefetches, access.buffer, &ir::Tile::Prefetch::buffer) > 0)
        continue;
      const Expr offset = ir::substitute_axis(access.offset, column.id, tile.column.variable());
      tile.prefetches.push_back({access.buffer, rows_.along(tile.row, offset)});
    }
  }

  ir::Block make_epilogue() {
    ir::Statement sum{.kind = Kind::load, .result = matmul_.total.result, .dtype = dtype_, .buffer = sums_};
    sum.offset = first_sum_ + rows_.position * pitch_ + columns_.position;
    ir::Block body;
    if (blocking_.flips) {
      // Padding is moved too, so that there are only whole squares.
      const ir::Axis column = new_axis(in_whole_lines(columns_.longest));
      const ir::Axis row = new_axis(in_whole_lines(rows_.longest));
      const Expr pitch = pitch_for(rows_.longest, dtype_);
      ir::Statement moved = sum;
      moved.result = kernel_.value_count++;
      moved.offset = first_sum_ + row.variable() * pitch_ + column.variable();
      sum.buffer = add_scratch(column.extent * pitch);
      sum.offset = columns_.position * pitch + rows_.position;
      body = pack({moved}, {column, row}, sum.buffer, column.variable() * pitch + row.variable());
    }
    matmul_.epilogue.insert(matmul_.epilogue.begin(), sum);
    Axes columns = columns_.within;
    if (columns_.last_extent) {
      const ir::Axis padded = std::exchange(columns.back(), new_axis(*columns_.last_extent));
      replace(matmul_.epilogue, padded, columns.back().variable());
    }
    const Axes loops = blocking_.flips ? joined(columns, rows_.within) : joined(rows_.within, columns);
    append(body, lower_alone(kernel_, {loops, std::move(matmul_.epilogue)}));
    return body;
  }

  ir::Block at_last_step(const ir::Axis& axis, ir::Block body) {
    if (axis.extent == 1) return body;
    ir::Block block;
    const ir::Value is_last = is_zero(block, axis.extent - 1 - axis.variable());
    block.push_back(only_if(kernel_, is_last, std::move(body)));
    return block;
  }

  Contraction matmul_;
  Blocking blocking_;
  int64_t line_;  // in elements
  Cut rows_, columns_, depth_;
  int sums_ = -1;
  Expr pitch_, first_sum_;  // of the band's sums
};

}  // namespace

void tile_matmul(LoopNests& kernel) {
  if (!std::holds_alternative<Matmul>(kernel.tiled)) return;
  Contraction contraction = take_contraction(kernel);
  if (contraction.has_packed_weights) {
    take_pairs(contraction);
    take_codes(contraction, kernel.target.cores);
  }
  contraction.may_pack_pairs = !contraction.has_packed_weights && are_stored_in_bf16(contraction) &&
                               kernel.target.cores.bf16_products != ir::Tile::Instruction::multiply_add;
  kernel.body = Tiler(kernel, std::move(contraction)).run();
}

}  // namespace braze::fusion
