#include "ir/plan/plan.hpp"

#include <fmt/format.h>

namespace braze::ir {

Check check_of(const Node& node) {
  return {node.effect, node.origin.empty() ? std::string(describe(node.op).name) : node.origin, node.attributes.message,
          node.op == Op::check_index ? std::optional(node.attributes.size) : std::nullopt};
}

std::string describe_failure(const Check& check, int64_t offender, std::span<const int64_t> symbols) {
  if (!check.size || !check.message.empty()) {
    const size_t gap = check.size ? check.message.find("{}") : std::string::npos;
    return fmt::format("{}: {}", check.origin,
                       gap == std::string::npos ? check.message
                                                : std::string(check.message).replace(gap, 2, std::to_string(offender)));
  }
  return fmt::format("{}: index {} is out of bounds for a dimension of size {}", check.origin, offender,
                     evaluate(*check.size, symbols));
}

Plan::Accesses Plan::accesses_of(const Step& step) const {
  if (const auto* control = step.as<Control>()) return {control->operands, control->results};
  if (const auto* custom = step.as<Custom>()) return {custom->operands, custom->results};
  Accesses accesses;
  if (const auto* call = step.as<RoutineCall>()) {
    for (const View& operand : call->operands) accesses.read.push_back(operand.array);
    for (const View& result : call->results) accesses.written.push_back(result.array);
    std::erase(accesses.written, -1);
  }
  const auto* launch = step.as<Launch>();
  for (size_t i = 0; launch != nullptr && i < launch->bindings.size(); ++i) {
    const Buffer::Role role = kernels[launch->kernel].buffers[i].role;
    if (role != Buffer::Role::scratch && role != Buffer::Role::report)
      (role == Buffer::Role::input ? accesses.read : accesses.written).push_back(launch->bindings[i].index);
  }
  return accesses;
}

}  // namespace braze::ir
