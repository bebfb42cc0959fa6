// A sum of products, seen as a product of matrices. The rows are the axes that only one factor moves along, the columns
// those of the other, and the rest are the batch. Each may be several axes, which is all that a convolution needs.
#pragma once
#include "fusion/loops/loop_nests.hpp"

namespace braze::fusion {

using Axes = std::vector<ir::Axis>;

struct Contraction {
  /// A factor, and the axes that are its alone.
  struct Side {
    Axes axes;
    ir::Block factor;   // its last statement gives its value
    ir::Block scale{};  // if that is the first of a group of codes: the load of their scale
  };

  Axes batch, depth;
  Side rows, columns;
  ir::Accumulator total;
  ir::Block epilogue;  // what is done with each element of the result
  /// Of bf16 factors that are multiplied as they are: the two neighbours that make one step of the depth.
  std::optional<ir::Axis> pair{};
  bool may_pack_pairs = false;      // both factors are bf16 in memory, in any layout, and the processor multiplies such
  bool has_packed_weights = false;  // whose last panel is padded, and may be read whole

  bool has_codes() const { return !rows.scale.empty(); }
};

/// Takes the statements out of the loop nests of a matmul.
Contraction take_contraction(LoopNests& kernel);

/// Where a tile finds the factor, if it is a plain load and so needs no packing.
std::optional<ir::Tile::Factor> as_stored(const ir::Block& factor, const Axes& across, const Axes& depth);

/// The factor without its last statement, if that only widens a 16-bit float. A tile does that to its second one.
ir::Block without_widening(ir::Block factor);
/// Along the axis, within each run of `length` that starts at a multiple of that.
std::optional<ir::Expr> stride_in_runs(const ir::Expr& offset, const ir::Axis& axis, int64_t length);

/// For each axis, how much of it goes into a block of about `most` points. Inner axes stay whole while there is room
/// for them. A cut axis gets blocks of even lengths, which along the innermost are multiples of `unit`.
ir::Shape steps_for(const ir::Shape& extents, const ir::Expr& most, int64_t unit);
/// An empty axis has one empty block, so that an empty sum still gives zeros.
ir::Shape count_blocks(const ir::Shape& extents, const ir::Shape& steps);
ir::Shape extents_of(const Axes& axes);

/// A task packs a block of the second factor, and takes its bands of rows past it. Then it goes deeper.
struct Blocking {
  ir::Shape column_steps, depth_steps, band_steps;
  ir::Expr bands_per_task;
  bool packs_left = true, packs_right = true;
  bool packs_pairs = false;  // both stay in bf16, and neighbours along the depth are put side by side
  ir::Tile::Instruction instruction{};
  bool has_panels = false;  // the second factor has been packed before
  /// If not 0, a block of columns is a panel from each of so many equal parts of all, and a task has several blocks.
  int64_t streams = 0, blocks_per_task = 1;
  bool flips = false;  // each band of the result is transposed before it is finished
};

/// Picks the cheapest way, and swaps the rows and the columns if that is part of it.
Blocking choose_blocking(Contraction& contraction, const Cores& cores);

/// A point of the grid becomes a block of the result, which packs blocks of the factors, multiplies them, and then
/// runs the epilogue. It leaves other kernels alone.
void tile_matmul(LoopNests& kernel);

}  // namespace braze::fusion
