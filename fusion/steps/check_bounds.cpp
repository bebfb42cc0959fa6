#include "fusion/steps/check_bounds.hpp"

#include "support/diagnostics.hpp"

namespace braze::fusion {
namespace {

using ir::Expr;
using Role = ir::Buffer::Role;

ir::Buffer::Bounds bounds_of(const Array& array) {
  Expr first = 0;
  Expr last = 0;
  for (int d = 0; d < array.type.rank(); ++d) {
    const Expr span = (array.type.shape[d] - 1) * array.strides[d];
    first += ir::min(span, 0);
    last += ir::max(span, 0);
  }
  return {first, (last - first + 1) * ir::min(array.type.elements(), 1)};
}

Expr as_scalar(Launch& launch, const Expr& fixed) {
  if (fixed.is_constant()) return fixed;
  launch.scalars.push_back(fixed);
  return launch.kernel.scalars.emplace_back(Expr::signed_symbol(static_cast<int>(launch.kernel.scalars.size())));
}

void add_check(Program& program, Launch& launch) {
  std::vector<ir::Buffer>& buffers = launch.kernel.buffers;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].role == Role::scratch) {
      buffers[i].bounds = {0, buffers[i].elements};
    } else if (buffers[i].role != Role::report) {
      const auto [first, count] = bounds_of(program.arrays[launch.bindings[i]]);
      buffers[i].bounds = {as_scalar(launch, first), as_scalar(launch, count)};
    }
  }
  launch.kernel.bounds_report = static_cast<int>(buffers.size());
  buffers.push_back({.role = Role::report});
  launch.bindings.push_back(static_cast<int>(program.checks.size()));
  const std::string message =
      fmt::format("the kernel of {} went outside a tensor", support::join(launch.work.operators));
  program.checks.push_back({.op = ir::Op::check, .attributes = {.message = message}, .origin = "internal error"});
}

}  // namespace

void check_bounds(Program& program) {
  for (Step& step : program.steps) {
    if (auto* launch = std::get_if<Launch>(&step)) add_check(program, *launch);
  }
  if (!program.checks.empty()) program.steps.emplace_back(Verdict{static_cast<int>(program.checks.size())});
}

}  // namespace braze::fusion
