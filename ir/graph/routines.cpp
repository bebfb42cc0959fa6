#include "ir/graph/routines.hpp"

#include <algorithm>

#include "support/diagnostics.hpp"

namespace braze::ir {
namespace {

/// The first positions of each row in sorted order, and the keys that stand there.
RoutineSignature argsort(std::span<const Type> operands, const Node& node) {
  const Type& own = node.type;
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
RoutineSignature lu(std::span<const Type> operands, const Node& /*node*/) {
  const Matrices a(operands[0]);
  return {{{a.type}, a.of({min(a.rows, a.columns)}, i32), {a.of({a.rows}, i64).type, a.rows}}};
}

RoutineSignature cholesky(std::span<const Type> operands, const Node& /*node*/) {
  return {{{operands[0]}}, Matrices(operands[0]).squareness()};
}

RoutineSignature solve_lower(std::span<const Type> operands, const Node& /*node*/) {
  const Matrices a(operands[0]), b(operands[1]);
  if (a.of({a.rows, b.columns}).type != b.type)
    support::fail("needs a right side with the batch and the rows of its matrix");
  return {{{b.type}}, a.squareness()};
}

/// R, and Q.
RoutineSignature qr(std::span<const Type> operands, const Node& /*node*/) {
  const Matrices a(operands[0]);
  return {{a.of({a.columns, a.columns}), {a.type}}, {{a.columns, a.rows, "needs matrices that are not wide"}}};
}

RoutineSignature eigh(std::span<const Type> operands, const Node& /*node*/) {
  const Matrices a(operands[0]);
  return {{a.of({a.columns}, real_type(a.type.dtype)), {a.type}}, a.squareness()};
}

RoutineSignature eig(std::span<const Type> operands, const Node& /*node*/) {
  const Matrices a(operands[0]);
  const DType dtype = complex_type(a.type.dtype);
  return {{a.of({a.columns}, dtype), {a.type.with(dtype)}}, a.squareness()};
}

/// The values, U, and the adjoint of V.
RoutineSignature svd(std::span<const Type> operands, const Node& /*node*/) {
  const Matrices a(operands[0]);
  const Expr k = min(a.rows, a.columns);
  return {{a.of({k}, real_type(a.type.dtype)), a.of({a.rows, k}), a.of({k, a.columns})}};
}

/// None divides by the length. A real signal has only its first frequencies, up to half of that.
RoutineSignature fourier(std::span<const Type> operands, const Node& node) {
  const Type& given = operands[0];
  const int dim = node.attributes.dim;
  if (is_complex(given.dtype) == (node.op == Op::rfft)) support::fail("takes pairs unless it is rfft");
  if (dim >= given.rank()) support::fail("has a dimension out of range");
  const Expr length = node.op == Op::irfft ? node.type.shape[dim] : given.shape[dim];
  const Expr half = floordiv(length, 2) + 1;
  Type made = given.with(node.op == Op::irfft ? real_type(given.dtype) : complex_type(given.dtype));
  made.shape[dim] = node.op == Op::rfft ? half : length;
  RoutineSignature signature{{{made}}, {{1, length, "needs a signal that is not empty"}}};
  if (node.op == Op::irfft) signature.limits.push_back({half, given.shape[dim], "has too few frequencies"});
  return signature;
}

constexpr std::array routines{Routine{Op::argsort, argsort},
                              Routine{Op::lu, lu},
                              Routine{Op::cholesky, cholesky},
                              Routine{Op::solve_lower, solve_lower},
                              Routine{Op::qr, qr},
                              Routine{Op::eigh, eigh},
                              Routine{Op::svd, svd},
                              Routine{Op::eig, eig},
                              Routine{Op::fft, fourier},
                              Routine{Op::ifft, fourier},
                              Routine{Op::rfft, fourier},
                              Routine{Op::irfft, fourier}};

}  // namespace

const Routine* find_routine(Op op) {
  const auto* found = std::ranges::find(routines, op, &Routine::op);
  return found == routines.end() ? nullptr : found;
}

RoutineSignature signature_of(const Graph& graph, const Node& routine) {
  std::vector<Type> operands;
  operands.reserve(routine.operands.size());
  for (const Value operand : routine.operands)
    operands.push_back(routine.attributes.pairs ? graph.type(operand).reinterpreted() : graph.type(operand));
  RoutineSignature signature = find_routine(routine.op)->signature(operands, routine);
  for (RoutineResult& result : signature.results) {
    if (is_complex(result.type.dtype)) result.type = result.type.reinterpreted();
  }
  return signature;
}

}  // namespace braze::ir
