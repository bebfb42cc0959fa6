#include "fusion/problems/fit.hpp"

#include <algorithm>

#include <utility>
#include "ir/expr/bounds.hpp"

namespace braze::fusion {
namespace {

using ir::Category;
using ir::Expr;
using ir::Op;
using ir::Value;
using Need = Fit::Need;

/// Any of the problem's own elements.
ir::Index any_index(const ir::Type& type, const Batch& batch) {
  return batch.index_of(type, Expr::axis(static_cast<int>(batch.sizes.size()), elements_each(type)));
}

Need need_of(const ir::Graph& graph, Value operand, const ir::Index& index, const Batch& batch) {
  const auto [base, place] = behind_views(graph, operand, index);
  return batch.element_at(graph.type(base), place) ? Need::registers : Need::memory;
}

Need need_of_whole(const ir::Graph& graph, Value operand, const Batch& batch) {
  const ir::Type& type = graph.type(operand);
  return batch.fits(type) ? need_of(graph, operand, any_index(type, batch), batch) : Need::memory;
}

bool is_written_out(const ir::Graph& graph, const ir::Node& node) {
  const ir::Attributes& at = node.attributes;
  const bool is_short = batch_of({f32, inner_shape(graph, node)}).empty();
  auto has_short_dim = [&] { return is_short && batch_of({f32, {node.type.shape[at.dim]}}).empty(); };
  switch (node.op) {
    case Op::gather: return true;
    case Op::reduce:
    case Op::contract:
    case Op::scan: return is_short;
    case Op::update: return has_short_dim() && at.start.is_constant();
    case Op::scatter: {
      ir::Shape reached = graph.type(node.operands[1]).shape;
      reached[at.dim] = node.type.shape[at.dim];
      return has_short_dim() && reached == node.type.shape;
    }
    case Op::write:
      return std::ranges::all_of(ir::view_chain(graph, node.operands[0]),
                                 [&](Value view) { return graph[view].attributes.start.is_constant(); });
    default: return ir::is_elementwise(node.op) || ir::is_check(node.op);
  }
}

/// As a fit whose operands are the parameters. Its first result is not needed if that `is_replaced`.
std::optional<Fit> fit_region(const ir::Graph& region, bool is_replaced, const Batch& batch) {
  Fit whole{std::vector(region.parameters.size(), Need::registers)};
  std::vector<bool> is_held(region.nodes.size());
  auto can_read = [&](Value operand, Need need) {
    const Value base = ir::view_chain(region, operand).back();
    if (need == Need::memory && region[base].op == Op::parameter)
      whole.operands[region.parameter_position(base)] = need;
    return need == Need::nothing || category(region[base].op) == Category::source ||
           (is_held[base] && need == Need::registers);
  };
  for (Value value = 0; value < region.size(); ++value) {
    const ir::Node& node = region[value];
    if (node.op == Op::fence || category(node.op) == Category::source || category(node.op) == Category::view) continue;
    if (node.op == Op::result) {
      const ir::Node& control = region[node.operands[0]];
      is_held[value] = control.op != Op::loop || node.attributes.position < control.attributes.carried;
      continue;
    }
    const std::optional<Fit> own = find_fit(region, node, batch);
    is_held[value] = own && std::ranges::equal(node.operands, own->operands, can_read);
    if (!is_held[value] && !ir::has_result(node.op)) return std::nullopt;
    whole.cost += is_held[value] ? own->cost : 0;
    whole.nodes += is_held[value] ? own->nodes : 0;
    if (whole.cost > largest_problem_cost) return std::nullopt;
  }
  for (const Value result : std::span(region.results).subspan(is_replaced ? 1 : 0)) {
    if (!batch.fits(region.type(result)) || !can_read(result, need_of_whole(region, result, batch)))
      return std::nullopt;
  }
  return whole;
}

std::optional<Fit> fit_control(const ir::Graph& graph, const ir::Node& node, const Batch& batch) {
  if (node.op == Op::custom) return std::nullopt;
  const ir::Attributes& at = node.attributes;
  const bool stops_alone = find_own_condition(graph, node, batch).has_value();
  const size_t first = node.operands.size() - passed_operands(node).size();
  Fit fit;
  for (const Value operand : node.operands) fit.operands.push_back(need_of_whole(graph, operand, batch));
  std::fill_n(fit.operands.begin() + at.carried, at.sliced, Need::memory);
  if (stops_alone) fit.operands[0] = Need::nothing;
  for (const ir::Region& region : node.regions) {
    const std::optional<Fit> inner = fit_region(*region, stops_alone, batch);
    if (!inner) return std::nullopt;
    for (size_t i = 0; i < inner->operands.size(); ++i) {
      if (inner->operands[i] == Need::registers) continue;
      if (std::cmp_less(i, at.carried)) return std::nullopt;
      fit.operands[first + i] = Need::memory;
    }
    fit.cost += inner->cost;
    fit.nodes += inner->nodes;
  }
  return fit;
}

}  // namespace

const ir::Type& domain_of(const ir::Graph& graph, const ir::Node& node) {
  return category(node.op) == Category::effect && !node.operands.empty() ? graph.type(node.operands[0]) : node.type;
}

bool may_be_empty(const Batch& batch) {
  return !std::ranges::all_of(batch.sizes, [](const Expr& size) { return ir::provably_at_most(1, size); });
}

std::optional<Fit> find_fit(const ir::Graph& graph, const ir::Node& node, const Batch& batch) {
  if (category(node.op) == Category::control) return fit_control(graph, node, batch);
  const ir::Type& type = domain_of(graph, node);
  if (!batch.fits(type) || !is_written_out(graph, node)) return std::nullopt;
  if (ir::is_check(node.op) && batch_of(type).empty() && may_be_empty(batch)) return std::nullopt;

  const ir::Shape sizes = inner_shape(graph, node);
  ir::Index inner;
  for (const Expr& size : sizes)
    inner.push_back(Expr::axis(static_cast<int>(batch.sizes.size() + 1 + inner.size()), size));
  Fit fit;
  for (size_t i = 0; i < node.operands.size(); ++i)
    fit.operands.push_back(
        need_of(graph, node.operands[i], index_in_operand(graph, node, i, any_index(type, batch), inner), batch));
  const int each = node.op == Op::contract ? 1 : describe(node.op).cost;
  const int64_t terms = batch_of({f32, sizes}).empty() ? ir::product(sizes).constant() : 1;
  fit.cost = node.op == Op::update ? 0 : elements_each(type) * terms * each;
  return fit;
}

}  // namespace braze::fusion
