#include "fusion/stages/stage.hpp"

namespace braze::fusion {

ir::Expr Stage::domain() const {
  ir::Expr points = 1;
  for (const StageAxis& axis : axes) points *= axis.extent;
  return points;
}

Stage make_copy_back(const Stage& write, DType dtype) {
  return {.node = write.node,
          .axes = write.axes,
          .reads = {{write.array, write.target}},
          .body = {{.kind = ir::Statement::Kind::load, .result = 0, .dtype = dtype, .buffer = 0}},
          .array = write.written_parameter,
          .target = write.written_index,
          .value = 0};
}

ir::Expr coordinate(const Stage& producer, int axis, const ir::Index& index) {
  const StageAxis& digit = producer.axes[axis];
  const ir::Expr above = ir::floordiv(index[digit.dim], digit.stride);
  const bool is_leading = axis == 0 || producer.axes[axis - 1].dim != digit.dim;
  return is_leading ? above : ir::mod(above, digit.extent);
}

}  // namespace braze::fusion
