#include "fusion/stage.hpp"

namespace braze::fusion {

ir::Expr Stage::domain() const {
  ir::Expr points = 1;
  for (const StageAxis& axis : axes) points *= axis.extent;
  return points;
}

Stage make_copy(const ir::Type& type, int from, int to) {
  Stage copy{.array = to, .value = 0};
  for (int d = 0; d < type.rank(); ++d) {
    copy.target.push_back(ir::Expr::axis(static_cast<int>(copy.axes.size()), type.shape[d]));
    if (type.shape[d] != 1) copy.axes.push_back({type.shape[d], d});
  }
  copy.reads.push_back({from, copy.target});
  copy.body.push_back({.kind = ir::Statement::Kind::load, .result = copy.value, .dtype = type.dtype, .buffer = 0});
  return copy;
}

ir::Expr coordinate(const Stage& producer, int axis, const ir::Index& index) {
  const StageAxis& digit = producer.axes[axis];
  const ir::Expr above = ir::floordiv(index[digit.dim], digit.stride);
  const bool is_leading = axis == 0 || producer.axes[axis - 1].dim != digit.dim;
  return is_leading ? above : ir::mod(above, digit.extent);
}

}  // namespace braze::fusion
