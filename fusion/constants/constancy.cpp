#include "fusion/constants/constancy.hpp"

#include <algorithm>

namespace braze::fusion {
namespace {

// A value this small stays in the caches, whatever it is computed from.
constexpr double small_constant_bytes = 64 * 1024;

constexpr std::array unpacking_ops{ir::Op::bit_and, ir::Op::shift_right, ir::Op::div, ir::Op::rem};

ir::Estimate bytes_of(const ir::Type& type) {
  return ir::estimate(type.elements()) * static_cast<double>(itemsize(type.dtype));
}

bool are_known(const ir::Shape& sizes) { return std::ranges::all_of(sizes, &ir::Expr::is_constant); }

}  // namespace

bool Constancy::is_worth_keeping(ir::Value value) {
  return is_constant(value) && graph_.type(value).elements() != 0 &&
         seems(bytes_of(graph_.type(value)) <= max(facts(value).stored, small_constant_bytes));
}

Constancy::Facts Constancy::facts(ir::Value value) {
  while (std::ssize(facts_) <= value) facts_.push_back(examine(graph_.nodes[facts_.size()]));
  return facts_[value];
}

Constancy::Facts Constancy::examine(const ir::Node& node) const {
  // Scores exist only in the tiles of the attention that reads them.
  if (!has_result(node.op) || node.op == ir::Op::scores || !are_known(node.type.shape) ||
      !are_known({node.attributes.start, node.attributes.size}))
    return {};
  Facts found{true};
  if (node.op == ir::Op::parameter) {
    const ir::Parameter& parameter = graph_.parameters[node.attributes.position];
    found = {parameter.kind == ir::Parameter::Kind::constant && are_known(parameter.strides), true};
  }
  for (const ir::Value operand : node.operands) {
    const Facts& other = facts_[operand];
    found = {found.is_fixed && other.is_fixed, found.reads_parameter || other.reads_parameter,
             node.op == ir::Op::update ? found.stored + other.stored : max(found.stored, other.stored)};
  }
  if (node.op == ir::Op::parameter || category(node.op) == ir::Category::reduction) found.stored = bytes_of(node.type);
  // Each field of a word would take as many bytes as all of them do.
  if (ir::is_integer(node.type.dtype) && std::ranges::count(unpacking_ops, node.op) > 0) found.stored = 0;
  return found;
}

}  // namespace braze::fusion
