// An innermost axis of 2 to 4 fills no vector. Once each of its positions has statements of its own, the lanes can run
// along the rows instead: the branches of a `stack` fold away, and the stores are interleaved into whole vectors.
#include <algorithm>
#include <map>

#include "fusion/loops/loop_nests.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

using ir::Expr;
using ir::Value;
using Kind = ir::Statement::Kind;

constexpr int max_unrolled_cost = 512;  // bounds the time to compile; so much arithmetic hides slow stores anyway
constexpr double fewest_vectors = 2;

/// A body at one position of an axis, without what that position rules out.
class Copy {
 public:
  Copy(LoopNests& kernel, const ir::Axis& axis, int64_t position) : kernel_(kernel), axis_(axis), position_(position) {}

  void add(ir::Statement statement, ir::Block& block) {
    const Value original = statement.result;
    rename(statement);
    if (const std::optional<Value> same = operand_equal_to(statement)) {
      values_[original] = *same;
      return;
    }
    if (const std::optional<bool> holds = truth_of(statement.predicate)) {
      if (!*holds && statement.kind == Kind::store) return;
      if (!*holds) statement = {.dtype = statement.dtype, .value = ir::Scalar().to(statement.dtype)};
      statement.predicate = ir::no_value;
    }
    if (original != ir::no_value) values_[original] = statement.result = kernel_.value_count++;
    if (const std::optional<bool> holds = decide(statement)) {
      truths_[statement.result] = *holds;
      statement = {.result = statement.result,
                   .dtype = boolean,
                   .value = ir::Scalar::from_integer(static_cast<int>(*holds), boolean)};
    }
    block.push_back(std::move(statement));
  }

 private:
  Value renamed(Value value) const { return values_.contains(value) ? values_.at(value) : value; }

  void rename(ir::Statement& statement) const {
    for (Value& operand : statement.operands) operand = renamed(operand);
    statement.predicate = renamed(statement.predicate);
    ir::substitute(statement, [&](const ir::Atom& atom) -> std::optional<Expr> {
      if (atom.kind == ir::AtomKind::loaded) return Expr::loaded(renamed(atom.id));
      return atom.kind == ir::AtomKind::axis && atom.id == axis_.id ? std::optional<Expr>(position_) : std::nullopt;
    });
  }

  std::optional<bool> truth_of(Value value) const {
    return truths_.contains(value) ? std::optional(truths_.at(value)) : std::nullopt;
  }

  static std::optional<bool> decide(const ir::Statement& test) {
    if (test.kind != Kind::inside || !test.offset.is_constant() || !test.extent.is_constant()) return std::nullopt;
    return test.offset.constant() >= 0 && test.offset.constant() < test.extent.constant();
  }

  std::optional<Value> operand_equal_to(const ir::Statement& apply) const {
    if (apply.kind != Kind::apply || (apply.op != ir::Op::select && apply.op != ir::Op::bit_and)) return std::nullopt;
    const std::vector<Value>& operands = apply.operands;
    const std::optional<bool> first = truth_of(operands[0]);
    if (first) return operands[*first ? 1 : (apply.op == ir::Op::select ? 2 : 0)];
    const std::optional<bool> second = apply.op == ir::Op::bit_and ? truth_of(operands[1]) : std::nullopt;
    return second ? std::optional(operands[*second ? 0 : 1]) : std::nullopt;
  }

  LoopNests& kernel_;
  const ir::Axis& axis_;
  int64_t position_;
  std::map<Value, Value> values_;
  std::map<Value, bool> truths_;
};

bool gains_from_unrolling(const LoopNests& kernel, const ir::Block& body, const ir::Axis& axis, const ir::Axis& rows) {
  if (!ir::is_short_stride(axis.extent) || seems(ir::estimate(rows.extent) < fewest_vectors * kernel.target.lanes))
    return false;
  int64_t cost = 0;
  for (const ir::Statement& statement : body) {
    cost += ir::cost_of(statement) * axis.extent.constant();
    if (statement.kind == Kind::running || statement.combine != ir::Combine::set) return false;
    if (!statement.accesses_memory() || !statement.offset.contains(ir::AtomKind::axis, axis.id)) continue;
    const std::optional<Expr> stride = ir::stride_along(statement.offset, rows.id);
    if (statement.offset.contains(ir::AtomKind::loaded) || !stride ||
        (*stride != 0 && *stride != 1 && !ir::is_short_stride(*stride)))
      return false;
  }
  return cost <= max_unrolled_cost;
}

ir::Block unrolled(LoopNests& kernel, const ir::Block& body, const ir::Axis& axis) {
  ir::Block block;
  for (int64_t position = 0; position < axis.extent.constant(); ++position) {
    Copy copy(kernel, axis, position);
    for (const ir::Statement& statement : body) copy.add(statement, block);
  }
  return block;
}

}  // namespace

void unroll_short_axes(LoopNests& kernel) {
  std::vector<ir::Axis>& grid = kernel.grid;
  if (grid.empty()) return;
  if (std::ranges::count(kernel.buffers, ir::Buffer::Role::reduction, &ir::Buffer::role) > 0) return;
  if (Nest& only = kernel.nests.front(); kernel.nests.size() == 1 && only.loops.empty()) {
    if (grid.size() < 2 || !gains_from_unrolling(kernel, only.body, grid.back(), grid[grid.size() - 2])) return;
    only.body = unrolled(kernel, only.body, grid.back());
    grid.pop_back();
  }
  for (Nest& nest : kernel.nests) {
    if (nest.loops.size() == 1 && nest.reductions.empty() &&
        gains_from_unrolling(kernel, nest.body, nest.loops.front(), grid.back()))
      nest = {{}, unrolled(kernel, nest.body, nest.loops.front())};
  }
}

}  // namespace braze::fusion
