#include "fusion/matmul/contraction.hpp"

#include <algorithm>

namespace braze::fusion {
namespace {

using ir::Expr;

bool moves_along(const Expr& offset, const Axes& axes) {
  return std::ranges::any_of(axes, [&](const ir::Axis& axis) { return offset.contains(ir::AtomKind::axis, axis.id); });
}

bool moves_along(const ir::Block& factor, const ir::Axis& axis) {
  return std::ranges::any_of(
      factor, [&](const ir::Statement& each) { return each.offset.contains(ir::AtomKind::axis, axis.id); });
}

}  // namespace

Contraction take_contraction(LoopNests& kernel) {
  const bool has_packed_weights = std::get<Matmul>(kernel.tiled).has_packed_weights;
  auto [sum, epilogue] = take_sum_and_epilogue(kernel);
  const ir::Accumulator total = sum.reductions.front().accumulator;
  const std::vector<ir::Value> factors = std::ranges::find(sum.body, total.input, &ir::Statement::result)->operands;
  Contraction taken{.batch = {},
                    .depth = sum.loops,
                    .rows = {{}, ir::needed_for(sum.body, factors[0])},
                    .columns = {{}, ir::needed_for(sum.body, factors[1])},
                    .total = total,
                    .epilogue = std::move(epilogue),
                    .has_packed_weights = has_packed_weights};
  for (const ir::Axis& axis : kernel.grid) {
    const bool is_row = moves_along(taken.rows.factor, axis);
    const bool is_batch = is_row && moves_along(taken.columns.factor, axis);
    (is_batch ? taken.batch : (is_row ? taken.rows : taken.columns).axes).push_back(axis);
  }
  return taken;
}

std::optional<ir::Tile::Factor> as_stored(const ir::Block& factor, const Axes& across, const Axes& depth) {
  if (factor.size() != 1 || factor.front().kind != ir::Statement::Kind::load) return std::nullopt;
  const ir::Statement& load = factor.front();
  ir::Tile::Factor found{load.buffer, load.offset.constant()};
  for (const ir::Term& term : load.offset.terms()) {
    const Expr part = Expr::sum({term});
    const bool is_deep = moves_along(part, depth);
    if (is_deep && moves_along(part, across)) return std::nullopt;
    (is_deep ? found.deep : found.across) += part;
  }
  return found;
}

ir::Block without_widening(ir::Block factor) {
  if (factor.size() == 2 && ir::is_half(factor[0].dtype) && factor[1].op == ir::Op::cast && factor[1].dtype == f32)
    factor.pop_back();
  return factor;
}

std::optional<Expr> stride_in_runs(const Expr& offset, const ir::Axis& axis, int64_t length) {
  constexpr int run = -1;  // the id of no other axis
  const Expr position = Expr::axis(run, axis.extent) * length + Expr::axis(axis.id, length);
  return ir::stride_along(ir::substitute_axis(offset, axis.id, position), axis.id);
}

ir::Shape steps_for(const ir::Shape& extents, const Expr& most, int64_t unit) {
  ir::Shape steps(extents.size());
  Expr points = 1;
  for (size_t i = extents.size(); i-- > 0; unit = 1) {
    const Expr extent = ir::max(extents[i], 1);
    const Expr count = ir::ceildiv(extent, ir::max(ir::floordiv(most, points), 1));
    steps[i] = ir::min(extent, ir::ceildiv(ir::ceildiv(extent, count), unit) * unit);
    points *= steps[i];
  }
  return steps;
}

ir::Shape count_blocks(const ir::Shape& extents, const ir::Shape& steps) {
  ir::Shape counts;
  for (size_t i = 0; i < extents.size(); ++i) counts.push_back(ir::ceildiv(ir::max(extents[i], 1), steps[i]));
  return counts;
}

ir::Shape extents_of(const Axes& axes) {
  ir::Shape extents;
  for (const ir::Axis& axis : axes) extents.push_back(axis.extent);
  return extents;
}

}  // namespace braze::fusion
