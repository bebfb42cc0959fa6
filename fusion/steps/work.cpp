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
  const Mixing& mixing = stage.mixing;
  Expr pairs = stage.axes[mixing.column_axis].extent;
  for (int axis = 0; axis <= mixing.row_axis; ++axis) pairs *= stage.axes[axis].extent;
  Expr each = stage.axes[mixing.feature_axis].extent * 2 + elementwise + (mixing.gate != ir::no_value ? softmax : 0);
  for (const Mixing::Score& score : mixing.scores) each += stage.axes[score.depth_axis].extent * 2 - 1;
  return ir::floordiv(pairs * each, mixing.triangle != 0 ? 2 : 1);
}

/// What is done to a factor while it is packed does not count.
Expr flops_of(const Stages& stages, const Stage& stage) {
  int each = 0;
  for (const ir::Statement& statement : stage.body) each += flops_of(statement);
  if (stage.kind == Stage::Kind::mix) return flops_of_attention(stage, each);
  const bool combines = stage.kind != Stage::Kind::map && stage.combine != ir::Combine::set &&
                        is_floating_point(stages.arrays[stage.array].type.dtype);
  return stage.domain() * (combines && stage.is_tiled ? 2 : each + static_cast<int>(combines));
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

Work work_of(const Stages& stages, const Group& group, const Launch& launch, std::vector<std::string> operators) {
  Work work{std::move(operators)};
  std::set<int> bound;
  for (size_t i = 0; i < launch.bindings.size(); ++i) {
    if (launch.kernel.buffers[i].role != ir::Buffer::Role::report) bound.insert(launch.bindings[i]);
  }
  std::map<int, Expr> read;
  std::map<int, Expr> written;
  for (const Member& member : group.members) {
    const Stage& stage = stages[member.stage];
    work.flops += flops_of(stages, stage);
    for (const auto& [array, index] : stage.reads) {
      if (group.find(stages.producers[array]) == nullptr) read[array] += reach_of(stage, index);
    }
    const int target = bound.contains(stage.array) ? stage.array : stage.written_parameter;
    if (target >= 0) written[target] += reach_of(stage, stage.target);
  }
  for (const auto* elements : {&read, &written}) {
    for (const auto& [array, count] : *elements) {
      const ir::Type& type = stages.arrays[array].type;
      work.bytes += ir::min(count, type.elements()) * itemsize(type.dtype);
    }
  }
  return work;
}

Work work_of(const Stages& stages, const Stage& stage, std::string name) {
  Work work{{std::move(name)}, stages.arrays[stage.array].bytes(), 0, {stage.node}};
  for (const Read& read : stage.reads) work.bytes += stages.arrays[read.array].bytes();
  if (const auto& product = stage.product; product && is_floating_point(stages.arrays[stage.array].type.dtype))
    work.flops = product->batch * product->rows * product->columns * product->depth * 2;
  return work;
}

}  // namespace braze::fusion
