#include "fusion/constants/narrowing.hpp"

#include <algorithm>
#include <ranges>

#include "fusion/stages/matrices.hpp"
#include "fusion/target.hpp"
#include "ir/expr/estimate.hpp"
#include "ir/passes/rewrite.hpp"

namespace braze::fusion {

using ir::Op;
using ir::Value;

namespace {

bool suits_pairs(const ir::Graph& graph, const ir::Node& contraction) {
  const auto [rows, columns, depth] = sides_of(graph, contraction);
  return std::ranges::all_of(std::array{rows, columns, depth},
                             [](const ir::Expr& side) { return seems(ir::estimate(side) >= shortest_side_for_pairs); });
}

/// The position of the operand that the node only shows, among zeros or not.
std::optional<size_t> shown_operand(const ir::Graph& graph, const ir::Node& node) {
  auto is_zero = [&](size_t operand) {
    const ir::Node& filler = graph[node.operands[operand]];
    return filler.op == Op::full && filler.attributes.value == ir::Scalar().to(node.type.dtype);
  };
  if (category(node.op) == ir::Category::view) return 0;
  if ((node.op == Op::update && is_zero(0)) || (node.op == Op::select && is_zero(2))) return 1;
  return std::nullopt;
}

std::optional<DType> narrow_dtype(const ir::Graph& graph, Value value) {
  const std::optional<Value> source = find_narrow_source(graph, value);
  return source ? std::optional(graph.type(*source).dtype) : std::nullopt;
}

void widen_last(ir::Graph& out, Value& factor, const std::string& origin) {
  const ir::Type wide = out.type(factor);
  if (const std::optional<Value> narrow = narrowed(out, factor))
    factor = out.add({Op::cast, {*narrow}, wide, {}, {}, origin});
}

}  // namespace

std::optional<Value> find_narrow_source(const ir::Graph& graph, Value value) {
  while (const std::optional<size_t> shown = shown_operand(graph, graph[value])) value = graph[value].operands[*shown];
  return is_widening(graph, value) ? std::optional(graph[value].operands[0]) : std::nullopt;
}

std::optional<Value> narrowed(ir::Graph& out, Value value) {
  std::optional<Value> narrow = find_narrow_source(out, value);
  if (!narrow) return std::nullopt;
  std::vector<std::pair<ir::Node, size_t>> steps;
  while (const std::optional<size_t> shown = shown_operand(out, out[value]))
    value = steps.emplace_back(out[value], *shown).first.operands[*shown];
  for (auto& [step, shown] : std::views::reverse(steps)) {
    step.type.dtype = out.type(*narrow).dtype;
    step.operands[shown] = *narrow;
    if (shown > 0) {
      const ir::Attributes zero{.value = ir::Scalar().to(step.type.dtype)};
      step.operands[step.op == Op::update ? 0 : 2] = out.add({Op::full, {}, step.type, zero, {}, step.origin});
    }
    narrow = out.add(std::move(step));
  }
  return narrow;
}

ir::Graph widen_factors_last(const ir::Graph& graph, const Target& target) {
  auto multiplies_narrow = [&](const ir::Graph& out, const ir::Node& contraction) {
    const std::optional<DType> dtype = narrow_dtype(out, contraction.operands[0]);
    return dtype && dtype == narrow_dtype(out, contraction.operands[1]) &&
           (target.has_matmul_routine || (dtype == bf16 && suits_pairs(out, contraction)));
  };
  auto in_region = [&](const ir::Graph& region) { return widen_factors_last(region, target); };
  return ir::rewrite(graph, in_region, [&](ir::Graph& out, ir::Node node, Value) {
    const bool takes_both =
        node.op == Op::contract ? multiplies_narrow(out, node) : node.op == Op::scores && target.has_tensor_cores;
    if (takes_both) widen_last(out, node.operands[0], node.origin);
    if (takes_both || (ir::is_attention(node.op) && target.has_tensor_cores))
      widen_last(out, node.operands[1], node.origin);
    return out.add(std::move(node));
  });
}

}  // namespace braze::fusion
