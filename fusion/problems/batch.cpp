#include "fusion/problems/batch.hpp"

#include <algorithm>
#include <utility>

namespace braze::fusion {
namespace {

using ir::Expr;
using ir::Op;
using ir::Value;

// A longer side fills vectors by itself.
constexpr int64_t longest_side = 16;
// An elimination on 8 x 8 with as many right sides, or a 12 x 12 covariance.
constexpr int64_t most_elements = 144;

bool is_short(const Expr& size) {
  return size.is_constant() && size.constant() >= 1 && size.constant() <= longest_side;
}

/// The operand of `any` over the whole batch.
std::optional<Value> flags_of(const ir::Graph& graph, Value condition, const Batch& batch) {
  const ir::Node& any = graph[condition];
  if (any.op != Op::reduce || any.attributes.combine != ir::Combine::max) return std::nullopt;
  return graph.type(any.operands[0]).shape == batch.sizes ? std::optional(any.operands[0]) : std::nullopt;
}

bool is_both(const ir::Graph& graph, Value value, Value flags, Value mask) {
  if (mask == ir::no_value) return value == flags;
  return graph[value].op == Op::bit_and && graph[value].operands == std::vector{flags, mask};
}

/// Whether the check passes on the second alternative of its `select`.
bool passes_on(const ir::Graph& body, const ir::Node& check, Value otherwise) {
  const ir::Node& number = body[ir::view_chain(body, otherwise).back()];
  if (check.op == Op::check) return number.op == Op::full && number.attributes.value.integer() != 0;
  return number.op == Op::full ? check.attributes.start == number.attributes.value.integer()
                               : number.op == Op::size && check.attributes.start == number.attributes.size;
}

/// Whether a step of the body does nothing for a problem whose flags are not set.
bool is_idle_without(const ir::Graph& body, int carried, Value flags, Value mask, const Batch& batch) {
  auto otherwise = [&](Value value) {
    const ir::Node& select = body[value];
    if (select.op != Op::select || batch_of(select.type) != batch.sizes) return ir::no_value;
    const Expr any_element = Expr::axis(static_cast<int>(batch.sizes.size()), elements_each(select.type));
    const auto [base, index] = behind_views(body, select.operands[0], batch.index_of(select.type, any_element));
    return is_both(body, base, flags, mask) && index == batch.problem ? select.operands[2] : ir::no_value;
  };
  for (int i = 1; i < carried; ++i) {
    const Value before = body.parameters[i].value;
    if (body.results[i] != before && otherwise(body.results[i]) != before) return false;
  }
  // `vmap` masks the checks of the loops inside in the same way, and those have flags of their own.
  return std::ranges::all_of(body.nodes, [&](const ir::Node& node) {
    if (!ir::is_check(node.op)) return node.op != Op::write;
    const Value idle = otherwise(node.operands[0]);
    return idle != ir::no_value && passes_on(body, node, idle);
  });
}

}  // namespace

ir::Shape batch_of(const ir::Type& type) {
  ir::Shape sizes = type.shape;
  std::erase_if(sizes, is_short);
  return sizes;
}

int64_t elements_each(const ir::Type& type) {
  int64_t count = 1;
  for (const Expr& size : type.shape)
    count = std::min(count * (is_short(size) ? size.constant() : 1), most_elements + 1);
  return count;
}

Batch::Batch(ir::Shape long_sizes) : sizes(std::move(long_sizes)) {
  for (const Expr& size : sizes) problem.push_back(Expr::axis(static_cast<int>(problem.size()), size));
}

bool Batch::fits(const ir::Type& type) const {
  const ir::Shape own = batch_of(type);
  return (own.empty() || own == sizes) && elements_each(type) <= most_elements;
}

ir::Index Batch::index_of(const ir::Type& type, const Expr& element) const {
  ir::Index index(type.shape.size());
  auto axis = problem.rbegin();
  Expr rest = element;
  for (size_t d = index.size(); d-- > 0;) {
    const Expr& size = type.shape[d];
    index[d] = is_short(size) ? ir::mod(std::exchange(rest, ir::floordiv(rest, size)), size) : *axis++;
  }
  return index;
}

std::optional<Expr> Batch::element_at(const ir::Type& type, const ir::Index& index) const {
  if (!fits(type)) return std::nullopt;
  Expr element = 0;
  auto axis = problem.begin();
  for (size_t d = 0; d < index.size(); ++d) {
    if (is_short(type.shape[d])) {
      element = element * type.shape[d] + index[d];
    } else if (index[d] != *axis++) {
      return std::nullopt;
    }
  }
  return element;
}

Viewed behind_views(const ir::Graph& graph, Value value, ir::Index index) {
  for (; category(graph[value].op) == ir::Category::view; value = graph[value].operands[0])
    index = index_before_view(graph[value], graph.type(graph[value].operands[0]).shape, index);
  return {value, std::move(index)};
}

ir::Shape inner_shape(const ir::Graph& graph, const ir::Node& node) {
  const ir::Attributes& at = node.attributes;
  auto shape = [&](size_t operand) { return graph.type(node.operands[operand]).shape; };
  ir::Shape inner;
  switch (node.op) {
    case Op::reduce:
      std::ranges::transform(at.dims, std::back_inserter(inner), [&](int dim) { return shape(0)[dim]; });
      break;
    case Op::contract: inner = shape(0), inner.erase(inner.begin(), inner.end() - at.summed); break;
    case Op::scan:
    case Op::gather: inner = {shape(0)[at.dim]}; break;
    case Op::update:
    case Op::scatter: inner = {shape(1)[at.dim]}; break;
    default: break;
  }
  return inner;
}

ir::Index index_in_operand(const ir::Graph& graph, const ir::Node& node, size_t operand, ir::Index index,
                           const ir::Index& inner) {
  const ir::Attributes& at = node.attributes;
  if (node.op == Op::reduce) {
    for (size_t i = 0; i < inner.size(); ++i) index.insert(index.begin() + at.dims[i], inner[i]);
  } else if (node.op == Op::contract) {
    const auto columns = index.begin() + graph.type(node.operands[0]).rank() - at.summed;
    const auto gap = operand == 0 ? index.erase(columns, index.end()) : index.erase(index.begin() + at.batch, columns);
    index.insert(gap, inner.begin(), inner.end());
  } else if (!inner.empty() && (operand == 0) == (node.op == Op::scan || node.op == Op::gather)) {
    index[at.dim] = inner[0];
  }
  return index;
}

std::optional<OwnCondition> find_own_condition(const ir::Graph& graph, const ir::Node& loop, const Batch& batch) {
  if (loop.op != Op::while_loop || batch.sizes.empty()) return std::nullopt;
  const ir::Graph& body = *loop.regions[0];
  const int carried = loop.attributes.carried;
  const std::optional<Value> first = flags_of(graph, loop.operands[0], batch),
                             next = flags_of(body, body.results[0], batch);
  if (!first || !next || ir::count_uses(body)[body.parameters[0].value] > 0) return std::nullopt;

  const bool is_masked = std::ranges::count(body.results, *next) == 0;
  const std::vector<Value>& both = body[*next].operands;
  if (is_masked && (body[*next].op != Op::bit_and || body[both[1]].op != Op::parameter)) return std::nullopt;
  const OwnCondition own{
      static_cast<int>(std::ranges::find(body.results, is_masked ? both[0] : *next) - body.results.begin()),
      is_masked ? body.parameter_position(both[1]) : -1};
  const bool holds =
      own.flags < carried && (!is_masked || own.mask >= carried) &&
      is_both(graph, *first, loop.operands[own.flags], is_masked ? loop.operands[own.mask] : ir::no_value) &&
      is_idle_without(body, carried, body.parameters[own.flags].value, is_masked ? both[1] : ir::no_value, batch);
  return holds ? std::optional(own) : std::nullopt;
}

}  // namespace braze::fusion
