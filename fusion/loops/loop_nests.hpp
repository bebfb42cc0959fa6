// A kernel while its loops are still being arranged: a row of perfect loop nests with straight-line bodies.
#pragma once
#include <set>

#include "fusion/grouping/group.hpp"
#include "support/cache_line.hpp"

namespace braze::fusion {

/// Combines a value over the loops of its nest from `depth` inwards, and then runs `epilogue`.
struct Reduction {
  ir::Accumulator accumulator;
  size_t depth = 0;
  ir::Block epilogue{};
};

/// What a nest without loops defines, and a reduction of depth 0, is visible to the nests after it.
struct Nest {
  std::vector<ir::Axis> loops;
  ir::Block body{};
  std::vector<Reduction> reductions{};
};

struct LoopNests {
  Target target;
  std::vector<ir::Buffer> buffers;
  std::vector<int> bindings;  // for each buffer: an array, or a check for a report, or -1 for scratch
  std::vector<ir::Axis> grid;
  std::vector<Nest> nests;
  ir::Block body;  // what the nests have been built into, once they are gone
  /// If its one nest with loops is to be tiled. An attention has the kernel's ids for its axes and values.
  std::variant<std::monostate, Matmul, Attention> tiled;
  ir::Value value_count = 0;
  int axis_count = 0;

  int add_buffer(ir::Buffer buffer, int binding = -1);
};

std::string print(const LoopNests& kernel);

struct Placement {
  const std::vector<bool>& needed_outside;  // for each stage: whether its array must reach memory
  std::set<int> in_place;                   // stages that may store straight to the parameter that they write
};

/// Gives each member its loops, and shares loops and registers between members where it can. Removes from
/// `placement.in_place` the stages that would overwrite what the kernel has yet to read.
LoopNests make_nests(const Stages& stages, const Group& group, Placement& placement);

/// Orders axes by stride, joins those that are contiguous, and gives grid accumulators a block of work per point.
void arrange_loops(LoopNests& kernel);
/// Writes the body out for each position of a very short innermost axis, which changes what can be vectorized.
void unroll_short_axes(LoopNests& kernel);

/// Marks the axes to spread across lanes.
void vectorize(LoopNests& kernel);

/// Moves loads that run across the lanes to nests of their own, which transpose a block into scratch.
void stage_transposes(LoopNests& kernel);

/// Builds the nests into the body, with their accumulators.
void build_loops(LoopNests& kernel);

/// Drops repeated and unused statements and names everything in order of appearance, so that the same work makes the
/// same kernel in any graph. Fills in what the launch passes.
ir::Kernel canonicalize(const LoopNests& nests, ir::Launch& launch);

/// Takes the nests of a kernel that is to be tiled: the one with loops, and all that follows its sum.
std::pair<Nest, ir::Block> take_sum_and_epilogue(LoopNests& kernel);

/// Arranges and builds a nest as if it were all of a kernel with no grid.
ir::Block lower_alone(LoopNests& kernel, Nest nest);

/// For the rows of a matrix in scratch: an odd number of lines, so that they spread over all sets of a cache.
ir::Expr pitch_for(const ir::Expr& length, DType dtype);

/// How long the block of at most `length` that begins at `start` is.
ir::Expr block_length(const ir::Expr& whole, const ir::Expr& start, int64_t length);
void drop_unit_axes(std::vector<ir::Axis>& axes);

/// A block of at most `length` iterations of `axis`, and the position within it.
struct Blocks {
  ir::Axis outer, inner;
};
/// Splits the axis in the nest's statements. The caller places the two new axes.
Blocks split_into_blocks(LoopNests& kernel, Nest& nest, const ir::Axis& axis, int64_t length);

void append(ir::Block& block, ir::Block more);
ir::Statement loop(const ir::Axis& axis, ir::Block body, std::vector<ir::Accumulator> accumulators = {});
/// The same, but with no loop for a single step.
ir::Block repeated(const ir::Axis& axis, ir::Block body);
/// Adds to what `result` holds, unless `step` is 0.
ir::Statement multiply(ir::Tile tile, int result, DType dtype, const ir::Expr& step);
/// The condition must be the same in all lanes.
ir::Statement only_if(LoopNests& kernel, ir::Value condition, ir::Block body);

/// Visits the body and the epilogues.
void for_each_statement(Nest& nest, const std::function<void(ir::Statement&)>& visit);

}  // namespace braze::fusion
