#include "fusion/loops/loop_nests.hpp"

#include "ir/expr/bounds.hpp"
#include "support/diagnostics.hpp"

namespace braze::fusion {

int LoopNests::add_buffer(ir::Buffer buffer, int binding) {
  buffers.push_back(std::move(buffer));
  bindings.push_back(binding);
  return static_cast<int>(buffers.size()) - 1;
}

void append(ir::Block& block, ir::Block more) { std::ranges::move(more, std::back_inserter(block)); }

ir::Statement loop(const ir::Axis& axis, ir::Block body, std::vector<ir::Accumulator> accumulators) {
  return {.kind = ir::Statement::Kind::loop,
          .axis = axis,
          .body = std::move(body),
          .accumulators = std::move(accumulators)};
}

ir::Block repeated(const ir::Axis& axis, ir::Block body) {
  if (axis.extent == 1) return body;
  return {loop(axis, std::move(body))};
}

ir::Statement multiply(ir::Tile tile, int result, DType dtype, const ir::Expr& step) {
  const int64_t line = cache_line / itemsize(dtype);
  const ir::Expr column = ir::Expr::axis(tile.row.id, tile.column.extent) * line + ir::Expr::axis(tile.column.id, line);
  const ir::Expr offset = ir::substitute_axis(tile.right.across, tile.column.id, column);
  support::ensure(ir::provably_at_most(tile.column.extent, 1) ||
                      ir::stride_along(offset, tile.column.id) == ir::Expr(tile.interleaving()),
                  "the columns of a tile's second factor are not contiguous");
  ir::Statement product{.kind = ir::Statement::Kind::multiply, .dtype = dtype, .buffer = result, .offset = step};
  product.tile = std::make_shared<const ir::Tile>(std::move(tile));
  return product;
}

ir::Statement only_if(LoopNests& kernel, ir::Value condition, ir::Block body) {
  ir::Statement once = loop({kernel.axis_count++, 1}, std::move(body));
  once.predicate = condition;
  return once;
}

void for_each_statement(Nest& nest, const std::function<void(ir::Statement&)>& visit) {
  ir::for_each_statement(nest.body, visit);
  for (Reduction& reduction : nest.reductions) ir::for_each_statement(reduction.epilogue, visit);
}

std::pair<Nest, ir::Block> take_sum_and_epilogue(LoopNests& kernel) {
  Nest sum;
  ir::Block others;
  for (Nest& nest : std::exchange(kernel.nests, {})) {
    nest.loops.empty() ? append(others, std::move(nest.body)) : void(sum = std::move(nest));
  }
  ir::Block epilogue = std::move(sum.reductions.front().epilogue);
  append(epilogue, std::move(others));
  kernel.tiled = {};
  return {std::move(sum), std::move(epilogue)};
}

std::string print(const LoopNests& kernel) {
  ir::Kernel shown{kernel.buffers, {}, kernel.grid, kernel.body};
  for (const Nest& nest : kernel.nests) {
    ir::Block block = nest.body;
    for (size_t depth = nest.loops.size(); depth-- > 0;) {
      block = {loop(nest.loops[depth], std::move(block))};
      for (const Reduction& reduction : nest.reductions) {
        if (reduction.depth != depth) continue;
        block.front().accumulators.push_back(reduction.accumulator);
        append(block, reduction.epilogue);
      }
    }
    append(shown.body, std::move(block));
  }
  return print(shown);
}

ir::Block lower_alone(LoopNests& kernel, Nest nest) {
  kernel.grid.clear();
  kernel.nests = {std::move(nest)};
  arrange_loops(kernel);
  if (kernel.target.shuffles_vectors) unroll_short_axes(kernel);
  vectorize(kernel);
  build_loops(kernel);
  return std::exchange(kernel.body, {});
}

ir::Expr pitch_for(const ir::Expr& length, DType dtype) {
  const int64_t line = cache_line / itemsize(dtype);
  return (ir::floordiv(ir::ceildiv(length, line), 2) * 2 + 1) * line;
}

ir::Expr block_length(const ir::Expr& whole, const ir::Expr& start, int64_t length) {
  return ir::mod(whole, length) == 0 ? length : ir::min(whole - start, length);
}

void drop_unit_axes(std::vector<ir::Axis>& axes) {
  std::erase_if(axes, [](const ir::Axis& axis) { return axis.extent == 1; });
}

Blocks split_into_blocks(LoopNests& kernel, Nest& nest, const ir::Axis& axis, int64_t length) {
  const ir::Axis outer{kernel.axis_count++, ir::ceildiv(axis.extent, length)};
  const ir::Expr start = outer.variable() * length;
  const ir::Axis inner{kernel.axis_count++, block_length(axis.extent, start, length), axis.across_lanes};
  for_each_statement(nest, [&](ir::Statement& statement) {
    statement.offset = ir::substitute_axis(statement.offset, axis.id, start + inner.variable());
  });
  return {outer, inner};
}

}  // namespace braze::fusion
