// A `mix` or an `attention` as one kernel. A point of the grid is a block of rows. It takes the columns a block at a
// time: computes those weights, and adds their share to its sums. The softmax is online: when a row's maximum rises,
// what it has summed so far is scaled down.
//
// All tiles are held transposed, with the rows across lanes. So no lane needs another's maximum or sum, and what is
// packed again for each block of columns is a plain copy. Only where rows are too few for that, as in decoding, do the
// columns and the features go across lanes. The scores are then dot products, which load each key once for all rows.
// For tensor cores, the tiles are fragments in registers, and only what moves along the columns is in shared memory.
#include <algorithm>
#include <map>

#include "fusion/attention/tile_attention.hpp"

#include "fusion/attention/tensor_cores.hpp"
#include "fusion/loops/statement_writer.hpp"
#include "fusion/matmul/contraction.hpp"
#include "ir/expr/bounds.hpp"

namespace braze::fusion {
namespace {

using ir::Axis;
using ir::Block;
using ir::Combine;
using ir::Expr;
using ir::Fragments;
using ir::Op;
using ir::Value;

constexpr int64_t fewest_rows_across_lanes = 8;
constexpr int64_t keys_ahead = 16;  // whose scores take about twice as long as a trip to memory
constexpr double lowest = -std::numeric_limits<double>::infinity();

ir::Scalar to_scalar(ir::BlockState state) { return ir::Scalar::from_integer(static_cast<int>(state), u8); }

class AttentionTiler : StatementWriter {
 public:
  AttentionTiler(LoopNests& kernel, Attention attention, Nest sum, Block epilogue,
                 std::optional<int64_t> width_of_fragments)
      : StatementWriter(kernel, sum.reductions.front().accumulator.dtype),
        attention_(std::move(attention)),
        grid_(kernel.grid),
        loops_(std::move(sum.loops)),
        total_(sum.reductions.front().accumulator),
        features_(axis(attention_.feature_axis)),
        has_fragments_(width_of_fragments.has_value()),
        most_rows_(has_fragments_ ? Fragments::rows : kernel.target.attention_rows),
        height_(std::min(most_rows_, ir::range_of(axis(attention_.row_axis).extent).high)),
        width_(width_of_fragments.value_or(kernel.target.attention_columns)),
        has_few_rows_(kernel.target.shuffles_vectors && axis(attention_.row_axis).extent.is_constant() &&
                      height_ < fewest_rows_across_lanes),
        pitch_(pitch(height_)),
        statements_(std::move(sum.body)),
        epilogue_(std::move(epilogue)) {
    cut_into_blocks();
    for (Block* block : {&statements_, &epilogue_}) {
      for (ir::Statement& statement : *block) statement.offset = in_blocks(statement.offset);
    }
  }

  Block run() {
    sums_ = add_tile(features_);
    Block body = over_tile(features_, fill(sums_, at(features_), 0));
    if (is_softmax()) {
      append(body, over_rows(fill(largest_ = add_column(), rows_.variable(), lowest)));
      append(body, over_rows(fill(totals_ = add_column(), rows_.variable(), 0)));
    }
    Block each_block;
    const int weights = add_scores(body, each_block);
    const Value weighted = has_fragments_ ? definition_of(attention_.weighted).operands[0] : attention_.weighted;
    const ir::Tile::Factor values = provide(each_block, weighted, features_, features_, columns_);
    Block weigh_values{has_few_rows_ ? mix_few_rows(weights, values)
                                     : multiply(sums_, values, features_, weights, columns_, true)};
    if (attention_.may_mask) weigh_values = unless_a_mask_matters(each_block, std::move(weigh_values), values, weights);
    auto weigh_all = [&] { return loop(each_row(), is_softmax() ? weigh_online(weights) : Block{weigh(weights)}); };
    Block each_test;
    const Value state = skips_blocks() ? state_of_block(each_test) : ir::no_value;
    if (skips_blocks()) {
      // With the state as a constant, the code for a full block loses its mask.
      for (const ir::BlockState known : {ir::BlockState::partial, ir::BlockState::full}) {
        definition_of(attention_.state) = {.result = attention_.state, .dtype = u8, .value = to_scalar(known)};
        each_block.push_back(only_if(kernel_, compare(each_test, Op::eq, state, known), {weigh_all()}));
      }
    } else {
      each_block.push_back(weigh_all());
    }

    append(each_block, std::move(weigh_values));
    if (skips_blocks()) {
      const Value is_used = compare(each_test, Op::ne, state, ir::BlockState::empty);
      each_test.push_back(only_if(kernel_, is_used, std::move(each_block)));
      each_block = std::move(each_test);
    }
    body.push_back(loop(column_blocks_, std::move(each_block)));
    append(body, run_epilogue());

    kernel_.grid = grid_;
    std::erase_if(kernel_.grid,
                  [&](const Axis& each) { return each.id == attention_.row_axis || each.id == features_.id; });
    kernel_.grid.push_back(row_blocks_);
    drop_unit_axes(kernel_.grid);
    return body;
  }

 private:
  bool is_softmax() const { return attention_.gate != ir::no_value; }
  /// Each tile must lie within one square of the block mask.
  bool skips_blocks() const {
    return attention_.block > 0 && attention_.block % most_rows_ == 0 && attention_.block % width_ == 0;
  }
  Axis axis(int id) const {
    const auto in_grid = std::ranges::find(grid_, id, &Axis::id);
    return in_grid != grid_.end() ? *in_grid : *std::ranges::find(loops_, id, &Axis::id);
  }
  Axis each_row() const {
    if (has_fragments_) return {rows_.id, rows_.extent, false, 0, Fragments::team / Fragments::threads_in_row};
    return {rows_.id, rows_.extent, !has_few_rows_};
  }
  Axis within_a_row(const Axis& axis) const {
    if (has_fragments_) return {axis.id, axis.extent, true, Fragments::pack, Fragments::threads_in_row};
    return {axis.id, axis.extent, has_few_rows_};
  }
  Block over_rows(Block body) {
    return has_fragments_ ? Block{loop(each_row(), std::move(body))} : lower({rows_}, std::move(body));
  }
  Block over_tile(const Axis& other, Block body) {
    return has_fragments_ ? over_rows({loop(within_a_row(other), std::move(body))})
                          : lower({other, rows_}, std::move(body));
  }

  Expr longest(const Axis& other) const { return other.id == columns_.id ? width_ : other.extent; }
  int in_registers(int buffer, int count) {
    if (has_fragments_) kernel_.buffers[buffer].registers = count;
    return buffer;
  }
  /// An element for each row.
  int add_column() { return in_registers(add_scratch(pitch_), Fragments::rows_in_thread); }
  /// For the rows and another axis.
  int add_tile(const Axis& other, std::optional<DType> dtype = {}) {
    if (has_fragments_)
      return in_registers(add_scratch(height_ * longest(other), dtype),
                          Fragments::registers(longest(other).constant()));
    return add_scratch(has_few_rows_ ? (height_ + 1) * pitch(longest(other)) : (longest(other) + 1) * pitch_, dtype);
  }
  Expr at(const Axis& other) const {
    return has_few_rows_ || has_fragments_ ? rows_.variable() * pitch(longest(other)) + other.variable()
                                           : other.variable() * pitch_ + rows_.variable();
  }
  /// Shared memory has no sets to spread over, and little room.
  Expr pitch(const Expr& length) const { return kernel_.target.scratch_is_cached ? pitch_for(length, dtype_) : length; }

  Axis within(const Expr& whole, const Expr& start, int64_t length) {
    return {kernel_.axis_count++, block_length(whole, start, length)};
  }

  /// Blocks of columns outside the triangle are left out. Long and short blocks of rows then take turns, so that
  /// threads get equal shares.
  void cut_into_blocks() {
    const Expr rows = axis(attention_.row_axis).extent;
    const Expr columns = axis(attention_.column_axis).extent;
    row_blocks_ = {kernel_.axis_count++, ir::ceildiv(rows, height_)};
    Expr block = row_blocks_.variable();
    if (const Expr pair = ir::floordiv(block, 2); attention_.triangle != 0 || skips_blocks())
      block = ir::max(pair + ir::mod(block, 2) * (row_blocks_.extent - 1 - pair * 2), 0);
    first_row_ = block * height_;
    rows_ = within(rows, first_row_, height_);

    const Expr skipped = attention_.triangle < 0 ? ir::floordiv(first_row_, width_) : 0;
    const Expr end = attention_.triangle > 0 ? ir::min(columns, first_row_ + height_) : columns;
    column_blocks_ = {kernel_.axis_count++, ir::max(ir::ceildiv(end, width_) - skipped, 0)};
    first_column_ = (column_blocks_.variable() + skipped) * width_;
    columns_ = within(columns, first_column_, width_);
  }

  Expr in_blocks(const Expr& offset) const {
    return ir::substitute_axis(ir::substitute_axis(offset, attention_.row_axis, first_row_ + rows_.variable()),
                               attention_.column_axis, first_column_ + columns_.variable());
  }

  ir::Statement& definition_of(Value value) { return *std::ranges::find(statements_, value, &ir::Statement::result); }

  Value replace(Block& block, Value x, double unwanted, double instead) {
    const Value is_unwanted = apply(block, Op::eq, {x, constant(block, unwanted)});
    return apply(block, Op::select, {is_unwanted, constant(block, instead), x});
  }
  /// The second factor and the result are tiles, whose lines lie along `depth` and `outer`.
  ir::Statement multiply(int result, const ir::Tile::Factor& left, const Axis& outer, int right, const Axis& depth,
                         bool adds) const {
    if (has_fragments_) {
      const ir::Tile::Factor fragment{right, at(depth) - depth.variable(), depth.variable()};
      ir::Tile tile{rows_, outer, {depth}, fragment, left, at(outer) - outer.variable()};
      tile.instruction = ir::Tile::Instruction::tensor_cores;
      return {.kind = Kind::multiply,
              .dtype = dtype_,
              .buffer = result,
              .offset = adds ? 1 : 0,
              .tile = std::make_shared<const ir::Tile>(std::move(tile))};
    }
    ir::Tile tile{
        outer, rows_, {depth}, left, {right, rows_.variable(), depth.variable() * pitch_}, outer.variable() * pitch_};
    return fusion::multiply(std::move(tile), result, dtype_, adds ? 1 : 0);
  }

  /// At the first row and column of the tile.
  Value state_of_block(Block& block) const {
    block = ir::needed_for(statements_, attention_.state);
    for (ir::Statement& statement : block)
      statement.offset = ir::substitute_axis(ir::substitute_axis(statement.offset, rows_.id, 0), columns_.id, 0);
    return attention_.state;
  }
  Value compare(Block& block, Op op, Value state, ir::BlockState known) {
    return apply(block, op, {state, define(block, {.dtype = u8, .value = to_scalar(known)})});
  }

  Block fill(int buffer, const Expr& offset, double value) {
    Block body;
    store(body, buffer, offset, constant(body, value));
    return body;
  }
  Value cast(Block& block, Value x, DType dtype) {
    return define(block, {.kind = Kind::apply, .dtype = dtype, .op = Op::cast, .operands = {x}});
  }
  Value load_wide(Block& block, int buffer, const Expr& offset) {
    const Value element = load(block, buffer, offset);
    return dtype_of(buffer) == dtype_ ? element : cast(block, element, dtype_);
  }

  /// A factor that moves along the columns and `inner`. A CPU reads it where it lies, if its rows are contiguous.
  ir::Tile::Factor provide(Block& block, Value value, const Axis& inner, const Axis& across, const Axis& depth) {
    const Block factor = ir::needed_for(statements_, value);
    if (kernel_.target.scratch_is_cached && ir::stride_along(factor.back().offset, inner.id) == Expr(1)) {
      if (const auto stored = as_stored(factor, {across}, {depth})) return *stored;
    }
    const Expr line = has_fragments_ ? pitch_for_tensor_cores(inner.extent.constant()) : pitch(inner.extent);
    Block packed{{.kind = Kind::load, .buffer = add_scratch(line * width_, factor.back().dtype)}};
    packed.front().offset = columns_.variable() * line + inner.variable();
    append(block, pack(factor, {columns_, inner}, packed.front().buffer, packed.front().offset));
    return as_stored(packed, {across}, {depth}).value();
  }

  /// If the processor's bf16 products can serve, replaces the factors by what they were widened from.
  bool narrow_to_pairs(std::vector<Value>& factors, const Axis& depth) {
    auto is_widened = [&](Value factor) {
      const ir::Statement& cast = definition_of(factor);
      return cast.op == Op::cast && cast.dtype == f32 && definition_of(cast.operands[0]).dtype == bf16;
    };
    if (kernel_.target.cores.bf16_products == ir::Tile::Instruction::multiply_add || ir::mod(depth.extent, 2) != 0 ||
        !std::ranges::all_of(factors, is_widened))
      return false;
    for (Value& factor : factors) factor = definition_of(factor).operands[0];
    return true;
  }

  /// The lines of the second factor are first interleaved two by two.
  ir::Statement multiply_pairs(Block& once, int result, ir::Tile::Factor left, int right, const Axis& depth) {
    const Axis step = new_axis(ir::floordiv(depth.extent, 2));
    const ir::Tile::Factor pairs{add_scratch(depth.extent * pitch_, bf16), rows_.variable() * 2,
                                 step.variable() * 2 * pitch_};
    Block each;
    for (const int half : {0, 1}) {
      const Value element = load(each, right, pairs.deep + half * pitch_ + rows_.variable());
      store(each, pairs.buffer, pairs.deep + pairs.across + half, element);
    }
    append(once, lower({step, rows_}, std::move(each)));
    left.deep = ir::substitute_axis(left.deep, depth.id, step.variable() * 2);
    ir::Tile tile{columns_, rows_, {step}, left, pairs, columns_.variable() * pitch_};
    tile.instruction = ir::Tile::Instruction::dot_product;
    return fusion::multiply(std::move(tile), result, dtype_, 0);
  }

  Block score_few_rows(int result, Value key, int queries, const Axis& depth) {
    Nest dot{{columns_, depth}, ir::needed_for(statements_, key)};
    // So little arithmetic hides no wait for memory. The values of this block, and later keys, are fetched.
    auto prefetch = [&](Value factor, int axis, const Expr& replacement) {
      for (const ir::Statement& each : ir::needed_for(statements_, factor)) {
        if (each.kind == Kind::load && each.predicate == ir::no_value && !each.offset.contains(ir::AtomKind::loaded))
          dot.body.push_back({.kind = Kind::prefetch,
                              .dtype = each.dtype,
                              .buffer = each.buffer,
                              .offset = ir::substitute_axis(each.offset, axis, replacement)});
      }
    };
    prefetch(attention_.weighted, features_.id, depth.variable());
    prefetch(key, columns_.id, columns_.variable() + keys_ahead);
    for (int64_t row = 0; row < height_; ++row) {
      const Value term =
          apply(dot.body, Op::mul, {load(dot.body, queries, ir::substitute_axis(at(depth), rows_.id, row)), key});
      Reduction& sum = dot.reductions.emplace_back(Reduction{{kernel_.value_count++, term, Combine::add, dtype_}, 1});
      store(sum.epilogue, result, ir::substitute_axis(at(columns_), rows_.id, row), sum.accumulator.result);
    }
    return lower_alone(kernel_, std::move(dot));
  }

  ir::Statement mix_few_rows(int weights, const ir::Tile::Factor& values) const {
    const ir::Tile::Factor left{weights, at(columns_) - columns_.variable(), columns_.variable()};
    return fusion::multiply({rows_, features_, {columns_}, left, values, at(features_) - features_.variable()}, sums_,
                            dtype_, 1);
  }

  /// Turns each score into a load from its tile. Returns the tile for the weights, which is one of those if it can
  /// be.
  int add_scores(Block& once, Block& each_block) {
    int tile = -1;
    for (const auto& [product, depth_axis] : attention_.scores) {
      const Axis depth = axis(depth_axis);
      tile = add_tile(columns_);
      std::vector<Value> factors = definition_of(product).operands;
      const bool has_pairs = !has_few_rows_ && narrow_to_pairs(factors, depth);
      if (has_fragments_) factors = {definition_of(factors[0]).operands[0], definition_of(factors[1]).operands[0]};
      const int of_rows = add_tile(depth, definition_of(factors[0]).dtype);
      Block packing = ir::needed_for(statements_, factors[0]);
      store(packing, of_rows, at(depth), factors[0]);
      append(once, over_tile(depth, std::move(packing)));
      if (has_few_rows_) {
        append(each_block, score_few_rows(tile, factors[1], of_rows, depth));
      } else {
        const ir::Tile::Factor of_columns = provide(each_block, factors[1], depth, columns_, depth);
        each_block.push_back(has_pairs ? multiply_pairs(once, tile, of_columns, of_rows, depth)
                                       : multiply(tile, of_columns, columns_, of_rows, depth, false));
      }
      definition_of(product) = {
          .kind = Kind::load, .result = product, .dtype = dtype_, .buffer = tile, .offset = at(columns_)};
    }
    const bool is_still_needed = is_softmax() && std::ranges::count(ir::needed_for(statements_, attention_.gate), tile,
                                                                    &ir::Statement::buffer) > 0;
    return tile < 0 || is_still_needed ? add_tile(columns_) : tile;
  }

  ir::Statement weigh(int weights, std::vector<ir::Accumulator> accumulators = {}) const {
    Block body = ir::needed_for(statements_, total_.input);
    store(body, weights, at(columns_), total_.input);
    return loop(within_a_row(columns_), std::move(body), std::move(accumulators));
  }

  Block weigh_online(int weights) {
    const ir::Accumulator maximum{kernel_.value_count++, total_.input, Combine::max, dtype_};
    Block body{weigh(weights, {maximum})};
    const Value before = load(body, largest_, rows_.variable());
    const Value largest = apply(body, Op::max, {before, maximum.result});
    store(body, largest_, rows_.variable(), largest);
    const Value shift = replace(body, largest, lowest, 0);
    const Value decay = apply(body, Op::exp, {apply(body, Op::sub, {before, shift})});

    Block each = ir::needed_for(statements_, attention_.gate);
    const Value weight = apply(each, Op::exp, {apply(each, Op::sub, {load(each, weights, at(columns_)), shift})});
    store(each, weights, at(columns_), apply(each, Op::mul, {weight, attention_.gate}));
    const ir::Accumulator total{kernel_.value_count++, weight, Combine::add, dtype_};
    body.push_back(loop(within_a_row(columns_), std::move(each), {total}));
    store(body, totals_, rows_.variable(),
          apply(body, Op::fma, {load(body, totals_, rows_.variable()), decay, total.result}));

    Block scale;
    store(scale, sums_, at(features_), apply(scale, Op::mul, {load(scale, sums_, at(features_)), decay}));
    body.push_back(loop(within_a_row(features_), std::move(scale)));
    return body;
  }

  /// A masked pair's weight of zero would not clear a NaN or an infinity. So a block whose values hold one is summed
  /// pair by pair, in place of `weigh_values`. `before` must run while the scores are still in their tiles.
  Block unless_a_mask_matters(Block& before, Block weigh_values, const ir::Tile::Factor& values, int weights) {
    auto load_value = [&](Block& block) { return load_wide(block, values.buffer, values.across + values.deep); };
    auto sum = [&](const Axis& axis, Block body, Value term, Block& block) {
      const ir::Accumulator total{kernel_.value_count++, term, Combine::add, dtype_};
      block.push_back(loop(axis, std::move(body), {total}));
      return total.result;
    };
    Block each_value;
    Block each_line;
    Axis inner = columns_, outer{features_.id, features_.extent, true};
    if (has_fragments_) std::swap(inner, outer);
    const Value zero_or_nan = apply(each_value, Op::mul, {load_value(each_value), constant(each_value, 0)});
    const Value of_line = sum(inner, std::move(each_value), zero_or_nan, each_line);
    const Value of_block = sum(outer, std::move(each_line), of_line, before);
    const Value are_finite = apply(before, Op::eq, {of_block, of_block});
    const Value are_not_finite = apply(before, Op::ne, {of_block, of_block});

    // No thread has a whole row of a fragment. So one tile in shared memory takes the masks, and then the weights too.
    const int masks = has_fragments_ ? add_scratch(height_ * width_, dtype_of(values.buffer)) : add_tile(columns_);
    Block each_mask = ir::needed_for(statements_, total_.input);
    Value mask = total_.input;
    if (has_fragments_) {
      const Value is_masked = apply(each_mask, Op::eq, {mask, constant(each_mask, lowest)});
      mask = cast(each_mask, apply(each_mask, Op::select, {is_masked, mask, constant(each_mask, 0)}), dtype_of(masks));
    }
    store(each_mask, masks, at(columns_), mask);
    before.push_back(
        only_if(kernel_, are_not_finite, {loop(each_row(), {loop(within_a_row(columns_), std::move(each_mask))})}));
    Block by_pairs;
    if (has_fragments_) {
      Block each;
      const Value both =
          apply(each, Op::add, {load_wide(each, masks, at(columns_)), load(each, weights, at(columns_))});
      store(each, masks, at(columns_), cast(each, both, dtype_of(masks)));
      by_pairs = over_tile(columns_, std::move(each));
      weights = masks;
    }

    Block each_pair;
    Block each_sum;
    const Value is_masked =
        apply(each_pair, Op::eq, {load_wide(each_pair, masks, at(columns_)), constant(each_pair, lowest)});
    const Value share = apply(each_pair, Op::mul, {load_wide(each_pair, weights, at(columns_)), load_value(each_pair)});
    const Value term = apply(each_pair, Op::select, {is_masked, constant(each_pair, 0), share});
    const Value added = sum(columns_, std::move(each_pair), term, each_sum);
    store(each_sum, sums_, at(features_), apply(each_sum, Op::add, {load(each_sum, sums_, at(features_)), added}));
    by_pairs.push_back(loop(each_row(), {loop(within_a_row(features_), std::move(each_sum))}));
    return {only_if(kernel_, are_finite, std::move(weigh_values)),
            only_if(kernel_, are_not_finite, std::move(by_pairs))};
  }

  Block run_epilogue() {
    Block each;
    const Value sum = load(each, sums_, at(features_));
    if (is_softmax()) apply(each, Op::div, {sum, replace(each, load(each, totals_, rows_.variable()), 0, 1)});
    each.back().result = total_.result;
    append(each, epilogue_);
    Block body = has_fragments_ ? over_tile(features_, std::move(each)) : lower({rows_, features_}, std::move(each));
    if (!attention_.has_statistics || attention_.output < 0) return body;

    const Expr row = std::ranges::find(epilogue_, attention_.output, &ir::Statement::buffer)->offset;
    const Expr end_of_row = ir::substitute_axis(row, features_.id, 0) + features_.extent;
    Block statistics;
    store(statistics, attention_.output, end_of_row,
          replace(statistics, load(statistics, largest_, rows_.variable()), lowest, 0));
    store(statistics, attention_.output, end_of_row + 1, load(statistics, totals_, rows_.variable()));
    append(body, over_rows(std::move(statistics)));
    return body;
  }

  Attention attention_;
  Axes grid_, loops_;
  ir::Accumulator total_;  // its input is the logit or the weight
  Axis features_;
  bool has_fragments_;
  int64_t most_rows_, height_, width_;
  bool has_few_rows_;
  Expr pitch_;
  Axis row_blocks_, column_blocks_;
  Axis rows_, columns_;  // within a block
  Expr first_row_, first_column_;
  Block statements_, epilogue_;
  int sums_ = -1, largest_ = -1, totals_ = -1;  // scratch, for each row
};

}  // namespace

void tile_attention(LoopNests& kernel) {
  if (!std::holds_alternative<Attention>(kernel.tiled)) return;
  Attention attention = std::get<Attention>(kernel.tiled);
  auto [sum, epilogue] = take_sum_and_epilogue(kernel);
  const std::optional<int64_t> width = width_on_tensor_cores(kernel, attention, sum);
  kernel.body = AttentionTiler(kernel, std::move(attention), std::move(sum), std::move(epilogue), width).run();
}

}  // namespace braze::fusion
