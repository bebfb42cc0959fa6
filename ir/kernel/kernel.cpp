#include "ir/kernel/kernel.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_set>

#include "ir/expr/bounds.hpp"
#include "support/diagnostics.hpp"

namespace braze::ir {
namespace {

std::string name(Value value) { return fmt::format("v{}", value); }

std::string to_string(const Axis& axis) {
  return fmt::format("i{} < {}{}", axis.id, to_string(axis.extent), axis.across_lanes ? " across lanes" : "");
}

std::string to_string(const Buffer& buffer) {
  constexpr std::array<std::string_view, 5> roles{"input", "output", "shared", "scratch", "report"};
  std::string text(roles[static_cast<size_t>(buffer.role)]);
  if (buffer.role == Buffer::Role::report) return text;
  if (buffer.role == Buffer::Role::shared) text += fmt::format(".{}", to_string(buffer.combine));
  text += fmt::format(" {}", braze::to_string(buffer.dtype));
  if (buffer.elements != 0) text += fmt::format("[{}]", to_string(buffer.elements));
  if (buffer.sums_in_f64) text += " in f64";
  if (buffer.initial) text += " from " + to_string(*buffer.initial);
  if (const auto& bounds = buffer.bounds)
    text += fmt::format(" held to {} at {}", to_string(bounds->count), to_string(bounds->first));
  return text;
}

std::string to_string(const Tile& tile) {
  auto spell = [](const Tile::Factor& factor) {
    return fmt::format("b{}[{}; {}]", factor.buffer, to_string(factor.across), to_string(factor.deep));
  };
  return fmt::format("{} @ {} over {}, {}; {}", spell(tile.left), spell(tile.right), to_string(tile.row),
                     to_string(tile.column),
                     support::join(tile.depth, [](const Axis& axis) { return to_string(axis); }));
}

std::string to_string(const Statement& statement) {
  const std::string offset = to_string(statement.offset);
  const std::string operands = support::join(statement.operands, name);
  const std::string condition = statement.predicate == no_value ? "" : " if " + name(statement.predicate);
  auto define = [&](const std::string& as) {
    return fmt::format("{} = {} : {}", name(statement.result), as, braze::to_string(statement.dtype));
  };
  switch (statement.kind) {
    case Statement::Kind::constant: return define(to_string(statement.value));
    case Statement::Kind::index: return define("index " + offset);
    case Statement::Kind::inside: return define(fmt::format("0 <= {} < {}", offset, to_string(statement.extent)));
    case Statement::Kind::apply: return define(fmt::format("{} {}", describe(statement.op).name, operands));
    case Statement::Kind::running:
      return define(fmt::format("running {} of {} from {} == 0", to_string(statement.combine), operands, offset));
    case Statement::Kind::load: return define(fmt::format("b{}[{}]{}", statement.buffer, offset, condition));
    case Statement::Kind::store:
      return fmt::format("b{}[{}] {}= {}{}", statement.buffer, offset,
                         statement.combine == Combine::set ? "" : to_string(statement.combine), operands, condition);
    case Statement::Kind::check:
      return fmt::format("check {} or report {} in b{}", name(statement.operands[0]), name(statement.operands[1]),
                         statement.buffer);
    case Statement::Kind::loop: return fmt::format("for {}{} {{", to_string(statement.axis), condition);
    case Statement::Kind::multiply:
      return fmt::format("b{}[{}] {} += {} from {} == 0", statement.buffer, to_string(statement.tile->result),
                         braze::to_string(statement.dtype), to_string(*statement.tile), offset);
  }
  support::internal_error("unknown kind of statement");
}

void print(const Block& block, const std::string& indent, std::string& text) {
  for (const Statement& statement : block) {
    text += indent + to_string(statement) + '\n';
    if (statement.kind != Statement::Kind::loop) continue;
    print(statement.body, indent + "  ", text);
    text += indent + "}";
    text += support::join(
        statement.accumulators,
        [](const Accumulator& accumulator) {
          return fmt::format(" {} = {} of {} : {}", name(accumulator.result), to_string(accumulator.combine),
                             name(accumulator.input), braze::to_string(accumulator.dtype));
        },
        ",");
    text += '\n';
  }
}

}  // namespace

Expr Tile::multiplications() const {
  Expr count = row.extent * column.extent;
  for (const Axis& axis : depth) count *= axis.extent;
  return count;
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

void for_each_input(const Statement& statement, const std::function<void(Value)>& visit) {
  for (const Value operand : statement.operands) visit(operand);
  if (statement.predicate != no_value) visit(statement.predicate);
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

std::string print(const Kernel& kernel) {
  std::string text = "kernel(";
  for (size_t i = 0; i < kernel.buffers.size(); ++i) {
    text += fmt::format("{}b{}: {}", i > 0 ? ", " : "", i, to_string(kernel.buffers[i]));
  }
  for (const Expr& scalar : kernel.scalars) {
    text += fmt::format(", {}: {}", to_string(scalar), range_of(scalar).low < 0 ? "integer" : "size");
  }
  text += ")";
  if (!kernel.grid.empty())
    text += " over " + support::join(kernel.grid, [](const Axis& axis) { return to_string(axis); });
  text += " {\n";
  print(kernel.body, "  ", text);
  return text + "}\n";
}

}  // namespace braze::ir
