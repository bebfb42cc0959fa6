#include "fusion/program.hpp"

namespace braze::fusion {

Accesses accesses_of(const Step& step) {
  if (const auto* sort = std::get_if<Sort>(&step)) return {{sort->keys}, {sort->positions}};
  if (const auto* product = std::get_if<Product>(&step))
    return {{product->left.array, product->right.array}, {product->result}};
  if (const auto* control = std::get_if<Control>(&step)) return {control->operands, control->results};
  if (const auto* custom = std::get_if<Custom>(&step)) return {custom->operands, custom->results};
  Accesses accesses;
  const auto* launch = std::get_if<Launch>(&step);
  for (size_t i = 0; launch != nullptr && i < launch->bindings.size(); ++i) {
    using Role = ir::Buffer::Role;
    const Role role = launch->kernel.buffers[i].role;
    if (role != Role::scratch && role != Role::report)
      (role == Role::input ? accesses.read : accesses.written).push_back(launch->bindings[i]);
  }
  return accesses;
}

const Work* work_of(const Step& step) {
  return std::visit(
      [](const auto& each) -> const Work* {
        if constexpr (requires { each.work; }) return &each.work;
        return nullptr;
      },
      step);
}

}  // namespace braze::fusion
