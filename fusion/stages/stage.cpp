#include "fusion/stages/stage.hpp"

#include <algorithm>

namespace braze::fusion {

ir::Expr Stage::domain() const {
  ir::Expr points = 1;
  for (const StageAxis& axis : axes) points *= axis.extent;
  return points;
}

ir::Combine Stage::combine() const {
  if (is<Reduce>()) return as<Reduce>().combine;
  if (is<Scatter>()) return as<Scatter>().combine;
  return is<Matmul, Attention>() ? ir::Combine::add : ir::Combine::set;
}

std::vector<int> Stage::outputs() const {
  std::vector arrays = is<Control>() ? as<Control>().results : std::vector{array};
  if (is<Routine>()) std::ranges::transform(as<Routine>().results, std::back_inserter(arrays), &ir::View::array);
  std::erase(arrays, -1);
  return arrays;
}

ir::Expr coordinate(const Stage& producer, int axis, const ir::Index& index) {
  const StageAxis& digit = producer.axes[axis];
  const ir::Expr above = ir::floordiv(index[digit.dim], digit.stride);
  const bool is_leading = axis == 0 || producer.axes[axis - 1].dim != digit.dim;
  return is_leading ? above : ir::mod(above, digit.extent);
}

}  // namespace braze::fusion
