#include "fusion/matmul/odd_columns.hpp"

#include <utility>
#include "fusion/loops/statement_writer.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

// A dot product ends in a sum across its lanes, which a short one, or several for one vector, would not repay.
constexpr int64_t lanes_per_odd_column = 8, fewest_vectors_each_way = 2;

int64_t lanes_of(const LoopNests& kernel, const ir::Tile& tile) {
  return kernel.target.cores.vector_bytes / itemsize(kernel.buffers[tile.left.buffer].dtype);
}

}  // namespace

int64_t count_odd_columns(const LoopNests& kernel, const ir::Tile& tile, const Axes& columns, const ir::Expr& rows,
                          const ir::Expr& depth) {
  const int64_t lanes = lanes_of(kernel, tile);
  if (tile.interleaving() != 1 || columns.size() != 1 || !columns[0].extent.is_constant() || tile.depth.size() != 1 ||
      kernel.buffers[tile.left.buffer].dtype != kernel.buffers[tile.right.buffer].dtype ||
      ir::stride_along(tile.left.deep, tile.depth[0].id) != ir::Expr(1))
    return 0;
  const ir::Estimate shortest = min(ir::estimate(columns[0].extent), min(ir::estimate(rows), ir::estimate(depth)));
  const int64_t odd = columns[0].extent.constant() % lanes;
  return odd * lanes_per_odd_column <= lanes && seems(shortest >= fewest_vectors_each_way * lanes) ? odd : 0;
}

OddColumns take_odd_columns(LoopNests& kernel, ir::Tile& tile, const ir::Expr& kept, const ir::Expr& deepest, int sums,
                            const ir::Expr& step) {
  const DType dtype = kernel.buffers[sums].dtype;
  StatementWriter write(kernel, dtype);
  const ir::Axis odd = write.new_axis(tile.column.extent - kept);
  const ir::Axis depth = tile.depth.front();
  const int packed = write.add_scratch(lanes_of(kernel, tile) / lanes_per_odd_column * deepest);
  const ir::Expr in_packed = odd.variable() * deepest + depth.variable();
  ir::Block column;
  write.load(column, tile.right.buffer,
             ir::substitute_axis(tile.right.across, tile.column.id, kept + odd.variable()) + tile.right.deep);

  Nest dot{{tile.row, depth}};
  const ir::Value term = write.apply(dot.body, ir::Op::mul,
                                     {write.load(dot.body, tile.left.buffer, tile.left.across + tile.left.deep),
                                      write.load(dot.body, packed, in_packed)});
  const ir::Value sum = kernel.value_count++;
  ir::Block& end = dot.reductions.emplace_back(Reduction{{sum, term, ir::Combine::add, dtype}, 1}).epilogue;
  const ir::Expr place = tile.result + kept + odd.variable();
  const ir::Value added = write.apply(end, ir::Op::add, {write.load(end, sums, place), sum});
  write.store(end, sums, place, write.apply(end, ir::Op::select, {write.is_zero(end, step), sum, added}));

  const int whole = std::exchange(tile.column, write.new_axis(kept)).id;
  tile.right.across = ir::substitute_axis(tile.right.across, whole, tile.column.variable());
  for (ir::Tile::Prefetch& each : tile.prefetches)
    each.offset = ir::substitute_axis(each.offset, whole, tile.column.variable());
  return {repeated(odd, write.pack(std::move(column), {depth}, packed, in_packed)),
          repeated(odd, lower_alone(kernel, std::move(dot)))};
}

}  // namespace braze::fusion
