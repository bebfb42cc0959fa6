// Padding, rolls and concatenations test each element for the piece that it lies in. Away from the borders the outcome
// is known, so a loop runs there with no tests and no masks.
#include "fusion/schedule/schedule.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

using Form = ir::Statement::Form;

/// With typical sizes, and every axis so many eighths along. An estimate would lose the sign.
int64_t typical_value(const ir::Expr& expr, int eighths) {
  auto replace = [&](const ir::Atom& atom) -> std::optional<ir::Expr> {
    if (atom.kind == ir::AtomKind::axis) return typical_value(atom.left, 0) * eighths / 8;
    if (atom.kind != ir::AtomKind::symbol) return std::nullopt;
    return static_cast<int64_t>(atom.magnitude);
  };
  return ir::substitute(expr, replace).constant();
}

Form side_at(const ir::Statement& test, int eighths) {
  const int64_t offset = typical_value(test.offset, eighths);
  if (offset < 0) return Form::mostly_below;
  return offset < typical_value(test.extent, 0) ? Form::mostly_within : Form::mostly_above;
}

void mark_tests(const ir::Axis& axis, ir::Block& body, int width) {
  constexpr double fewest_vectors = 6;  // a border takes one at each end
  if (seems(ir::estimate(at_most(axis.extent)) < fewest_vectors * width)) return;
  for (ir::Statement& test : body) {
    if (test.kind != ir::Statement::Kind::inside || test.offset.contains(ir::AtomKind::loaded) ||
        !test.offset.contains(ir::AtomKind::axis) || test.extent.varies())
      continue;
    const std::optional<ir::Expr> stride = ir::stride_along(test.offset, axis.id);
    const bool is_in_runs = stride && stride->is_constant() && std::abs(stride->constant()) <= 1;
    if (is_in_runs && side_at(test, 1) == side_at(test, 7) && side_at(test, 1) == side_at(test, 4))
      test.form = side_at(test, 4);
  }
}

}  // namespace

void mark_interiors(ir::Kernel& kernel) {
  const int width = kernel.on_cpu().width;
  if (!kernel.grid.empty() && kernel.grid.back().across_lanes)
    return mark_tests(kernel.grid.back(), kernel.body, width);
  std::function<void(ir::Block&)> visit = [&](ir::Block& block) {
    for (ir::Statement& loop : block) {
      if (loop.form != Form::plain) continue;  // squares overlap, and know no interior
      loop.axis.across_lanes ? mark_tests(loop.axis, loop.body, width) : visit(loop.body);
    }
  };
  visit(kernel.body);
}

}  // namespace braze::fusion
