#include "fusion/steps/steps.hpp"
#include "support/diagnostics.hpp"

namespace braze::fusion {
namespace {

using ir::Expr;
using Role = ir::Buffer::Role;

ir::Buffer::Bounds bounds_of(const ir::Array& array) {
  Expr first = 0;
  Expr last = 0;
  for (int d = 0; d < array.type.rank(); ++d) {
    const Expr span = (array.type.shape[d] - 1) * array.strides[d];
    first += ir::min(span, 0);
    last += ir::max(span, 0);
  }
  return {first, (last - first + 1) * ir::min(array.type.elements(), 1)};
}

void add_check(ir::Kernel& kernel, ir::Launch& launch, ir::Function& function, const ir::Work& work) {
  auto as_scalar = [&](const Expr& fixed) {
    if (fixed.is_constant()) return fixed;
    launch.scalars.push_back(fixed);
    return kernel.scalars.emplace_back(Expr::signed_symbol(static_cast<int>(kernel.scalars.size())));
  };
  std::vector<ir::Buffer>& buffers = kernel.buffers;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].role == Role::scratch) {
      buffers[i].bounds = {0, buffers[i].elements};
    } else if (buffers[i].role != Role::report) {
      const auto [first, count] = bounds_of(function.arrays[launch.bindings[i].index]);
      buffers[i].bounds = {as_scalar(first - launch.bindings[i].offset), as_scalar(count)};
    }
  }
  kernel.bounds_report = static_cast<int>(buffers.size());
  buffers.push_back({.role = Role::report});
  launch.bindings.push_back({static_cast<int>(function.checks.size())});
  function.checks.push_back(
      {.origin = "internal error",
       .message = fmt::format("the kernel of {} went outside a tensor", support::join(work.operators))});
}

}  // namespace

void check_bounds(Program& program) {
  program.plan.for_each_launch([&](ir::Launch& launch, ir::Function& function, const ir::Step& step) {
    add_check(program.plan.kernels[launch.kernel], launch, function, step.work);
  });
  for (ir::Function& function : program.plan.functions) {
    if (!function.checks.empty())
      function.steps.emplace_back().action = ir::TestChecks{static_cast<int>(function.checks.size())};
  }
}

}  // namespace braze::fusion
