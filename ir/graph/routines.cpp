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

/// The sizes of a batch of matrices.
struct Matrices {
  explicit Matrices(const Type& whole) : type(whole) {
    if (type.rank() < 2) support::fail("needs matrices");
    rows = type.shape[type.rank() - 2];
    columns = type.shape.back();
  }

  RoutineResult of(std::initializer_list<Expr> sizes, std::optional<DType> dtype = {}) const {
    Shape shape(type.shape.begin(), type.shape.end() - 2);
    shape.insert(shape.end(), sizes);
    return {type.with(shape).with(dtype.value_or(type.dtype))};
  }

  std::vector<RoutineSignature::Limit> squareness() const {
    return {{rows, columns, "needs square matrices"}, {columns, rows, "needs square matrices"}};
  }

  const Type& type;
  Expr rows, columns;
};

/// Both factors in one matrix, LAPACK's pivots, and the order of the rows.
RoutineSignature lu(std::span<const Type> operands, const Type& /*own*/) {
  const Matrices a(operands[0]);
  return {{{a.type}, a.of({min(a.rows, a.columns)}, i32), {a.of({a.rows}, i64).type, a.rows}}};
}

RoutineSignature cholesky(std::span<const Type> operands, const Type& /*own*/) {
  return {{{operands[0]}}, Matrices(operands[0]).squareness()};
}

RoutineSignature solve_lower(std::span<const Type> operands, const Type& /*own*/) {
  const Matrices a(operands[0]), b(operands[1]);
  if (a.of({a.rows, b.columns}).type != b.type)
    support::fail("needs a right side with the batch and the rows of its matrix");
  return {{{b.type}}, a.squareness()};
}

/// R, and Q.
RoutineSignature qr(std::span<const Type> operands, const Type& /*own*/) {
  const Matrices a(operands[0]);
  return {{a.of({a.columns, a.columns}), {a.type}}, {{a.columns, a.rows, "needs matrices that are not wide"}}};
}

RoutineSignature eigh(std::span<const Type> operands, const Type& /*own*/) {
  const Matrices a(operands[0]);
  return {{a.of({a.columns}), {a.type}}, a.squareness()};
}

/// The values, U, and the adjoint of V.
RoutineSignature svd(std::span<const Type> operands, const Type& /*own*/) {
  const Matrices a(operands[0]);
  const Expr k = min(a.rows, a.columns);
  return {{a.of({k}), a.of({a.rows, k}), a.of({k, a.columns})}};
}

constexpr std::array routines{Routine{Op::argsort, argsort},
                              Routine{Op::lu, lu},
                              Routine{Op::cholesky, cholesky},
                              Routine{Op::solve_lower, solve_lower},
                              Routine{Op::qr, qr},
                              Routine{Op::eigh, eigh},
                              Routine{Op::svd, svd}};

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
