#include "ir/graph/routines.hpp"

#include <algorithm>

#include "support/diagnostics.hpp"

namespace braze::ir {
namespace {

/// The first positions of each row in sorted order, and the keys that stand there.
RoutineSignature argsort(std::span<const Type> operands, const Type& own) {
  Type kept = operands[0];
  if (kept.rank() == 0 || own.rank() == 0) support::fail("needs a dimension to sort along");
  const Expr length = std::exchange(kept.shape.back(), own.shape.back());
  return {{{kept.with(i64), length}, {kept}}, {{own.shape.back(), length, "keeps more positions than there are"}}};
}

constexpr std::array routines{Routine{Op::argsort, argsort}};

}  // namespace

const Routine* find_routine(Op op) {
  const auto* found = std::ranges::find(routines, op, &Routine::op);
  return found == routines.end() ? nullptr : found;
}

RoutineSignature signature_of(const Graph& graph, const Node& routine) {
  std::vector<Type> operands;
  operands.reserve(routine.operands.size());
  for (const Value operand : routine.operands) operands.push_back(graph.type(operand));
  return find_routine(routine.op)->signature(operands, routine.type);
}

}  // namespace braze::ir
