#include "fusion/steps/work.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "ir/expr/bounds.hpp"

namespace braze::fusion {
namespace {

using ir::Expr;

int flops_of(const ir::Statement& statement) {
  if (!is_floating_point(statement.dtype)) return 0;
  if (statement.kind == ir::Statement::Kind::running) return 1;
  if (statement.kind != ir::Statement::Kind::apply || category(statement.op) != ir::Category::arithmetic) return 0;
  return statement.op == ir::Op::fma ? 2 : 1;
}

/// Of a triangle, half of the pairs count.
Expr flops_of_attention(const Stage& stage, int elementwise) {
  constexpr int softmax = 4;  // a maximum, a difference, an exponential and a sum
  const auto& attention = stage.as<Attention>();
  Expr pairs = stage.axes[attention.column_axis].extent;
  for (int axis = 0; axis <= attention.row_axis; ++axis) pairs *= stage.axes[axis].extent;
  Expr each =
      stage.axes[attention.feature_axis].extent * 2 + elementwise + (attention.gate != ir::no_value ? softmax : 0);
  for (const Attention::Score& score : attention.scores) each += stage.axes[score.depth_axis].extent * 2 - 1;
  return ir::floordiv(pairs * each, attention.triangle != 0 ? 2 : 1);
}

/// What is done to a factor while it is packed does not count.
Expr flops_of(const Stages& stages, const Stage& stage) {
  int each = 0;
  for (const ir::Statement& statement : stage.body) each += flops_of(statement);
  if (stage.is<Attention>()) return flops_of_attention(stage, each);
  const bool combines = stage.combine() != ir::Combine::set && is_floating_point(stages.arrays[stage.array].type.dtype);
  return stage.domain() * (combines && stage.is<Matmul>() ? 2 : each + static_cast<int>(combines));
}

/// How many elements the stage can reach through an index.
Expr reach_of(const Stage& stage, const ir::Index& index) {
  Expr count = 1;
  for (int axis = 0; axis < std::ssize(stage.axes); ++axis) {
    auto moves = [&](const Expr& at) {
      return at.contains(ir::AtomKind::axis, axis) || at.contains(ir::AtomKind::loaded);
    };
    if (std::ranges::any_of(index, moves)) count *= stage.axes[axis].extent;
  }
  return count;
}

}  // namespace

ir::Work work_of(const Stages& stages, const Group& group, const LoopNests& kernel) {
  ir::Work work;
  std::set<int> bound;
  for (size_t i = 0; i < kernel.bindings.size(); ++i) {
    if (kernel.buffers[i].role != ir::Buffer::Role::report) bound.insert(kernel.bindings[i]);
  }
  std::map<int, Expr> read;
  std::map<int, Expr> written;
  for (const Member& member : group.members) {
    const Stage& stage = stages[member.stage];
    work.flops += flops_of(stages, stage);
    for (const auto& [array, index, producer] : stage.reads) {
      if (group.find(producer) == nullptr) read[array] += reach_of(stage, index);
    }
    const int target = bound.contains(stage.array) ? stage.array : stage.written_parameter();
    if (target >= 0) written[target] += reach_of(stage, stage.destination);
  }
  for (const auto* elements : {&read, &written}) {
    for (const auto& [array, count] : *elements) {
      const ir::Type& type = stages.arrays[array].type;
      work.bytes += ir::min(count, type.elements()) * itemsize(type.dtype);
    }
  }
  return work;
}

ir::Work work_of_call(const Stages& stages, const Stage& stage, std::string name) {
  ir::Work work{{std::move(name)}};
  for (const int array : stage.outputs()) work.bytes += stages.arrays[array].bytes();
  for (const Read& read : stage.reads) work.bytes += stages.arrays[read.array].bytes();
  const auto* call = std::get_if<Routine>(&stage.kind);
  if (call == nullptr || call->op != ir::Op::contract ||
      !is_floating_point(stages.arrays[call->results[0].array].type.dtype))
    return work;
  const ir::Shape *output = &call->results[0].sizes, *filters = &call->operands[1].sizes;
  if (call->convolution && call->convolution->gives_filters) std::swap(output, filters);
  const Expr depth = call->convolution ? ir::product(std::span(*filters).subspan(1)) : call->operands[0].sizes.back();
  work.flops = ir::product(*output) * depth * 2;
  return work;
}

}  // namespace braze::fusion
