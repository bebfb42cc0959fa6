#include "frontend/ops/common/check_each.hpp"

#include "braze/ops/comparison.hpp"
#include "braze/ops/creation.hpp"
#include "braze/ops/view.hpp"

namespace braze::frontend {

Tensor failing_positions(const Tensor& condition) {
  return where(condition, -1, reshape(arange(condition.numel(), {.device = condition.device()}), condition.shape()));
}

void check_each(const Tensor& condition, std::string otherwise) {
  emit(ir::Op::check_index, {failing_positions(condition)}, f32, {},
       {.start = -1, .size = 0, .message = std::move(otherwise)});
}

bool is_check_each(const ir::Node& node) { return node.op == ir::Op::check_index && !node.attributes.message.empty(); }

}  // namespace braze::frontend
