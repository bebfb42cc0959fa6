// An innermost axis of 2 to 4 fills no vector. Once each of its positions has statements of its own, the lanes can run
// along the rows instead: the branches of a `stack` fold away, and the stores are interleaved into whole vectors.
#include <algorithm>
#include <map>
#include <utility>

#include "fusion/loops/statement_writer.hpp"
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

  Value renamed(Value value) const { return values_.contains(value) ? values_.at(value) : value; }

 private:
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
  // Each copy of a `stack` keeps only its own piece, where a vector along the axis would compute them all.
  const bool is_stack = std::ranges::any_of(body, [&](const ir::Statement& test) {
    return test.kind == Kind::inside && (test.offset - axis.variable()).is_constant();
  });
  int64_t cost = 0;
  for (const ir::Statement& statement : body) {
    cost += ir::cost_of(statement) * axis.extent.constant();
    if (statement.kind == Kind::running || statement.combine != ir::Combine::set) return false;
    if (is_stack || !statement.accesses_memory() || !statement.offset.contains(ir::AtomKind::axis, axis.id)) continue;
    const std::optional<Expr> stride = ir::stride_along(statement.offset, rows.id);
    if (statement.offset.contains(ir::AtomKind::loaded) || !stride ||
        (*stride != 0 && *stride != 1 && !ir::is_short_stride(*stride)))
      return false;
  }
  return cost <= (is_stack ? 2 * largest_kernel_cost : max_unrolled_cost);
}

/// Each reduction then takes what its copies combine to.
void unroll(LoopNests& kernel, Nest& nest, const ir::Axis& axis) {
  const ir::Block body = std::exchange(nest.body, {});
  const std::vector<Reduction> before = nest.reductions;
  for (int64_t position = 0; position < axis.extent.constant(); ++position) {
    Copy copy(kernel, axis, position);
    for (const ir::Statement& statement : body) copy.add(statement, nest.body);
    for (size_t r = 0; r < before.size(); ++r) {
      ir::Accumulator& total = nest.reductions[r].accumulator;
      const Value term = copy.renamed(before[r].accumulator.input);
      total.input =
          position == 0
              ? term
              : StatementWriter(kernel, total.dtype).apply(nest.body, to_op(total.combine), {total.input, term});
    }
  }
}

/// Whether the loop takes the fields of a word one by one. Written out, it loads the word once and shifts by constants.
bool unpacks_words(const Nest& nest, size_t position) {
  constexpr int64_t most_fields = 8;
  const ir::Axis& loop = nest.loops[position];
  auto is_word = [&](const ir::Statement& s) {
    return s.kind == Kind::load && ir::is_integer(s.dtype) && s.offset.contains(ir::AtomKind::axis) &&
           !s.offset.contains(ir::AtomKind::axis, loop.id);
  };
  auto is_in_order = [](const ir::Statement& s) { return s.kind == Kind::running || s.combine != ir::Combine::set; };
  auto keeps_a_loop = [&](const Reduction& each) {
    return each.depth <= position && each.depth + 1 < nest.loops.size();
  };
  return loop.extent.is_constant() && loop.extent.constant() > 0 && loop.extent.constant() <= most_fields &&
         nest.loops.size() > 1 && ir::static_cost(nest.body) * loop.extent.constant() <= max_unrolled_cost &&
         std::ranges::any_of(nest.body, is_word) && std::ranges::none_of(nest.body, is_in_order) &&
         std::ranges::all_of(nest.reductions, keeps_a_loop) &&
         std::ranges::none_of(
             nest.loops, [&](const ir::Axis& other) { return other.extent.contains(ir::AtomKind::axis, loop.id); });
}

}  // namespace

void unroll_short_axes(LoopNests& kernel) {
  for (Nest& nest : kernel.nests) {
    for (size_t position = nest.loops.size(); position-- > 0;) {
      if (!unpacks_words(nest, position)) continue;
      unroll(kernel, nest, nest.loops[position]);
      nest.loops.erase(nest.loops.begin() + static_cast<ptrdiff_t>(position));
    }
  }
  std::vector<ir::Axis>& grid = kernel.grid;
  if (grid.empty()) return;
  if (std::ranges::count(kernel.buffers, ir::Buffer::Role::reduction, &ir::Buffer::role) > 0) return;
  if (Nest& only = kernel.nests.front(); kernel.nests.size() == 1 && only.loops.empty()) {
    if (grid.size() < 2 || !gains_from_unrolling(kernel, only.body, grid.back(), grid[grid.size() - 2])) return;
    unroll(kernel, only, grid.back());
    grid.pop_back();
  }
  for (Nest& nest : kernel.nests) {
    if (nest.loops.empty() || !nest.reductions.empty()) continue;
    const ir::Axis last = nest.loops.back();
    auto gains_beside = [&](const ir::Axis& rows) { return gains_from_unrolling(kernel, nest.body, last, rows); };
    if (!gains_beside(grid.back()) && !(nest.loops.size() > 1 && gains_beside(nest.loops.rbegin()[1]))) continue;
    unroll(kernel, nest, last);
    nest.loops.pop_back();
  }
}

}  // namespace braze::fusion
