// Primitives that are not worth generating code for. They are pure, may have several results, and take their leading
// dimensions as a batch. This has their shape rules, and runtime/routines/ their code.
#pragma once
#include "ir/graph/graph.hpp"

namespace braze::ir {

struct RoutineResult {
  Type type;
  std::optional<Expr> indexes{};  // if its elements are positions along a dimension: the size of that
};

struct RoutineSignature {
  struct Limit {
    Expr size, most;
    std::string_view otherwise;
  };

  std::vector<RoutineResult> results;
  std::vector<Limit> limits{};
};

/// A node gives the result that its `position` names. Nodes that differ in nothing else share one call.
struct Routine {
  Op op;
  /// The node's own type may settle what the operands do not. Throws if they cannot go together.
  RoutineSignature (*signature)(std::span<const Type> operands, const Node& node);
};

/// Null for any other primitive.
const Routine* find_routine(Op op);

/// Complex results are pairs.
RoutineSignature signature_of(const Graph& graph, const Node& routine);

}  // namespace braze::ir
