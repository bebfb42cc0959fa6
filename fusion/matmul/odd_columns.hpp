// A column or two past a multiple of the lanes would leave most of a vector idle. They are quicker as dot products.
#pragma once
#include "fusion/matmul/contraction.hpp"

namespace braze::fusion {

/// How many of the last columns should leave the tile. `rows` and `depth` are the most that it has.
int64_t count_odd_columns(const LoopNests& kernel, const ir::Tile& tile, const Axes& columns, const ir::Expr& rows,
                          const ir::Expr& depth);

struct OddColumns {
  ir::Block pack;      // needs the second factor
  ir::Block multiply;  // needs both
};

/// Leaves the tile its first `kept` columns. The others go to `sums` as the tile's do, at this step of the depth.
OddColumns take_odd_columns(LoopNests& kernel, ir::Tile& tile, const ir::Expr& kept, const ir::Expr& deepest, int sums,
                            const ir::Expr& step);

}  // namespace braze::fusion
