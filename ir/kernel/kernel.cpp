#include "ir/kernel/kernel.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_set>
#include "ir/expr/bounds.hpp"

namespace braze::ir {

Expr Tile::multiplications() const {
  Expr count = row.extent * column.extent * (codes ? Codes::group : 1);
  for (const Axis& axis : depth) count *= axis.extent;
  return count;
}

std::vector<Tile::Factor*> Tile::factors() {
  std::vector all{&left, &right};
  if (codes) all.insert(all.end(), {&codes->left_scales, &codes->right_scales});
  if (codes && codes->excess.buffer >= 0) all.push_back(&codes->excess);
  return all;
}

Expr packs_along(const Axis& axis, bool is_skewed) {
  const int pack = std::max(axis.unroll, 1);
  return ceildiv(axis.extent + (is_skewed ? pack - 1 : 0), pack);
}

int64_t rounds_of(const Axis& axis, bool is_skewed) {
  Axis longest = axis;
  longest.extent = std::max<int64_t>(range_of(axis.extent).high, 1);
  return ceildiv(packs_along(longest, is_skewed), axis.groups).constant();
}

void for_each_statement(const Block& block, const std::function<void(const Statement&)>& visit) {
  for (const Statement& statement : block) {
    visit(statement);
    for_each_statement(statement.body, visit);
  }
}

void for_each_statement(Block& block, const std::function<void(Statement&)>& visit) {
  for (Statement& statement : block) {
    visit(statement);
    for_each_statement(statement.body, visit);
  }
}

bool any_statement(const Block& block, const std::function<bool(const Statement&)>& holds) {
  return std::ranges::any_of(block,
                             [&](const Statement& each) { return holds(each) || any_statement(each.body, holds); });
}

void for_each_input(const Statement& statement, const std::function<void(Value)>& visit) {
  for (const Value operand : statement.operands) visit(operand);
  if (statement.predicate != no_value) visit(statement.predicate);
  for (const Carry& carry : statement.carries) visit(carry.first);
  if (!statement.offset.contains(AtomKind::loaded)) return;
  for_each_atom(statement.offset, [&](const Atom& atom) {
    if (atom.kind == AtomKind::loaded) visit(atom.id);
  });
}

Block needed_for(const Block& block, Value value) {
  std::unordered_set<Value> needed{value};
  Block kept;
  for (const Statement& statement : std::views::reverse(block)) {
    if (!needed.contains(statement.result)) continue;
    for_each_input(statement, [&](Value input) { needed.insert(input); });
    kept.push_back(statement);
  }
  std::ranges::reverse(kept);
  return kept;
}

void substitute(Statement& statement, const Substitution& replace) {
  statement.offset = substitute(statement.offset, replace);
  statement.extent = substitute(statement.extent, replace);
  statement.axis.extent = substitute(statement.axis.extent, replace);
}

bool is_transposed(const Statement& load, int row_axis, int lane_axis) {
  if (load.kind != Statement::Kind::load || load.predicate != no_value || load.offset.contains(AtomKind::loaded))
    return false;
  const std::optional<Expr> across = stride_along(load.offset, lane_axis);
  return stride_along(load.offset, row_axis) == Expr(1) && across && *across != 0 && *across != 1;
}

std::vector<const Statement*> find_interleaved(const Block& block, const Statement& store, const Expr& lane_stride) {
  if (store.kind != Statement::Kind::store || !is_short_stride(lane_stride)) return {};
  std::map<int64_t, const Statement*> by_distance;
  for (const Statement& other : block) {
    if (other.kind != store.kind || other.buffer != store.buffer) continue;
    const Expr distance = other.offset - store.offset;
    if (other.predicate != no_value || other.combine != Combine::set || !distance.is_constant() ||
        !by_distance.emplace(distance.constant(), &other).second)
      return {};
  }
  std::vector<const Statement*> interleaved;
  for (const auto& [distance, other] : by_distance) {
    if (distance == by_distance.begin()->first + std::ssize(interleaved)) interleaved.push_back(other);
  }
  return interleaved.size() == by_distance.size() && lane_stride == std::ssize(interleaved) ? interleaved
                                                                                            : decltype(interleaved)();
}

int cost_of(const Statement& statement) {
  if (statement.kind == Statement::Kind::apply) return describe(statement.op).cost;
  return statement.kind == Statement::Kind::constant ? 0 : 1;
}

int static_cost(const Block& body) {
  int cost = 0;
  for_each_statement(body, [&](const Statement& statement) { cost += cost_of(statement); });
  return cost;
}

std::optional<Interior> find_interior(const Axis& axis, const Block& body) {
  using Form = Statement::Form;
  std::optional<Interior> interior;
  auto require_not_negative = [&](const Expr& margin) {
    auto& [first, end] = interior ? *interior : interior.emplace(Interior{0, axis.extent});
    const Expr stride = stride_along(margin, axis.id).value(), start = substitute_axis(margin, axis.id, 0);
    if (stride == 1) first = max(first, -start);
    if (stride == -1) end = min(end, start + 1);
    if (stride == 0) end = min(end, (min(max(start, -1), 0) + 1) * axis.extent);
  };
  for (const Statement& test : body) {
    if (test.form == Form::mostly_below) require_not_negative(-test.offset - 1);
    if (test.form == Form::mostly_above) require_not_negative(test.offset - test.extent);
    if (test.form != Form::mostly_within) continue;
    require_not_negative(test.offset);
    require_not_negative(test.extent - test.offset - 1);
  }
  return interior;
}

bool is_straight(const Block& block) {
  return std::ranges::none_of(block, [](const Statement& each) {
    return each.kind == Statement::Kind::loop || each.kind == Statement::Kind::running;
  });
}

bool uses_tensor_cores(const Block& body) {
  return any_statement(body, [](const Statement& each) {
    return each.tile && each.tile->instruction == Tile::Instruction::tensor_cores;
  });
}

bool multiplies_tiles(const Block& block) {
  return any_statement(block, [](const Statement& each) { return each.tile != nullptr; });
}

}  // namespace braze::ir
