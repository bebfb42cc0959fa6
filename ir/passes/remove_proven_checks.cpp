#include "ir/expr/bounds.hpp"
#include "ir/graph/routines.hpp"
#include "ir/passes/passes.hpp"
#include "ir/passes/rewrite.hpp"

namespace braze::ir {
namespace {

/// Bounds on every element of an integer value, where they are known. Both ends are included.
struct Bounds {
  std::optional<Expr> low, high;
};

// Larger constants count as unknown, so that comparing bounds cannot overflow.
constexpr int64_t largest_tracked = int64_t{1} << 48;

bool at_most(const std::optional<Expr>& a, const std::optional<Expr>& b) { return a && b && provably_at_most(*a, *b); }

Bounds bounds_of(DType dtype) {
  if (dtype == i64 || is_floating_point(dtype)) return {};
  return {identity(Combine::max, dtype).integer(), identity(Combine::min, dtype).integer()};
}

bool fits(const Bounds& bounds, DType dtype) {
  return dtype == i64 || (at_most(bounds_of(dtype).low, bounds.low) && at_most(bounds.high, bounds_of(dtype).high));
}

/// The bounds of a value that is either `a` or `b`.
Bounds either(const Bounds& a, const Bounds& b) {
  auto outer = [](const std::optional<Expr>& x, const std::optional<Expr>& y, bool lower) -> std::optional<Expr> {
    if (at_most(x, y)) return lower ? x : y;
    if (at_most(y, x)) return lower ? y : x;
    return std::nullopt;
  };
  return {outer(a.low, b.low, true), outer(a.high, b.high, false)};
}

/// Of a sum or a product, where all bounds are constants that are not negative.
std::optional<Bounds> combine_bounds(Op op, const Bounds& a, const Bounds& b) {
  auto is_plain = [](const Bounds& each) {
    return each.low && each.high && each.low->is_constant() && each.high->is_constant() && each.low->constant() >= 0;
  };
  if (!is_plain(a) || !is_plain(b)) return std::nullopt;
  const int64_t x = a.high->constant(), y = b.high->constant();
  if (op == Op::add) return x + y < largest_tracked ? std::optional(Bounds{*a.low + *b.low, x + y}) : std::nullopt;
  return x < largest_tracked / (y + 1) ? std::optional(Bounds{*a.low * *b.low, x * y}) : std::nullopt;
}

Bounds infer(const Graph& graph, const Node& node, const std::vector<Bounds>& known) {
  const DType dtype = node.type.dtype;
  if (is_floating_point(dtype)) return {};
  auto operand = [&](size_t position) -> const Bounds& { return known[node.operands[position]]; };
  if (category(node.op) == Category::view) return operand(0);
  if (find_routine(node.op) != nullptr) {
    if (const auto size = signature_of(graph, node).results[node.attributes.position].indexes) return {0, *size - 1};
  }
  switch (node.op) {
    case Op::full:
      if (const int64_t value = node.attributes.value.integer(); -largest_tracked < value && value < largest_tracked) {
        return {value, value};
      }
      break;
    case Op::iota:
      if (dtype == i64 || at_most(node.type.shape[0], bounds_of(dtype).high)) return {0, node.type.shape[0] - 1};
      break;
    case Op::cast:
      if (!is_floating_point(graph.type(node.operands[0]).dtype) && dtype != boolean && fits(operand(0), dtype))
        return operand(0);
      break;
    case Op::select: return either(operand(1), operand(2));
    case Op::update: return either(operand(0), operand(1));
    case Op::add:
    case Op::mul:
      if (const auto bounds = combine_bounds(node.op, operand(0), operand(1)); bounds && fits(*bounds, dtype))
        return *bounds;
      break;
    case Op::bit_and:
      for (const Bounds* mask : {&operand(1), &operand(0)}) {
        if (at_most(Expr(0), mask->low)) return {0, mask->high};
      }
      break;
    case Op::shift_right:
      if (at_most(Expr(0), operand(0).low) && at_most(Expr(0), operand(1).low) && operand(0).high &&
          operand(1).low->is_constant())
        return {0, floordiv(*operand(0).high, int64_t{1} << std::min<int64_t>(operand(1).low->constant(), 32))};
      break;
    case Op::max:
      return {!operand(0).low || at_most(operand(0).low, operand(1).low) ? operand(1).low : operand(0).low,
              either(operand(0), operand(1)).high};
    case Op::min:
      return {either(operand(0), operand(1)).low,
              !operand(0).high || at_most(operand(1).high, operand(0).high) ? operand(1).high : operand(0).high};
    default: break;
  }
  return bounds_of(dtype);
}

bool is_proven(const Node& check, const Bounds& bounds) {
  if (check.op == Op::check) return at_most(Expr(1), bounds.low) || at_most(bounds.high, Expr(-1));
  return at_most(check.attributes.start, bounds.low) && at_most(bounds.high, check.attributes.size - 1);
}

}  // namespace

Graph remove_proven_checks(const Graph& graph) {
  std::vector<Bounds> known;
  known.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) known.push_back(infer(graph, node, known));
  return rewrite(graph, remove_proven_checks, [&](Graph& out, Node node, Value old) {
    return is_check(node.op) && is_proven(node, known[graph[old].operands[0]]) ? no_value : out.add(std::move(node));
  });
}

}  // namespace braze::ir
