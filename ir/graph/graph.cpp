#include "ir/graph/graph.hpp"

#include <algorithm>

#include "ir/graph/limits.hpp"
#include "support/diagnostics.hpp"

namespace braze::ir {

Type Type::reinterpreted() const {
  Type other = with(is_complex(dtype) ? real_type(dtype) : complex_type(dtype));
  if (is_complex(dtype)) {
    other.shape.emplace_back(2);
  } else {
    support::require(admits(DTypes::real, dtype) && rank() > 0 && shape.back() == 2, "needs pairs of f32 or f64");
    other.shape.pop_back();
  }
  return other;
}

bool Guard::holds(std::span<const int64_t> symbols) const {
  const int64_t value = evaluate(expr, symbols);
  return relation == Relation::nonnegative ? value >= 0 : (value == 0) == (relation == Relation::zero);
}

Value Graph::add(Node node) {
  require_node_count(size() + 1);
  nodes.push_back(std::move(node));
  return size() - 1;
}

Value Graph::add_parameter(std::string parameter_name, Type type, std::vector<Expr> strides, Parameter::Kind kind) {
  const Value value = add(
      {.op = Op::parameter, .type = std::move(type), .attributes = {.position = static_cast<int>(parameters.size())}});
  parameters.push_back({value, std::move(parameter_name), std::move(strides), kind});
  return value;
}

Value Graph::add_parameter(std::string parameter_name, const Type& type, Parameter::Kind kind) {
  return add_parameter(std::move(parameter_name), type, contiguous_strides(type.shape), kind);
}

Expr Graph::add_symbol(std::string symbol_name, bool is_signed) {
  const int id = static_cast<int>(symbols.size());
  symbols.push_back({std::move(symbol_name), is_signed});
  return is_signed ? Expr::signed_symbol(id) : Expr::symbol(id);
}

std::pair<int, int> batch_and_summed(const Node& product) {
  if (product.op == Op::contract) return {product.attributes.batch, product.attributes.summed};
  return {product.type.rank() - 2, 1};
}

void RegionChanger::operator()(Node& node) {
  for (Region& region : node.regions) {
    Region& changed = changed_[region];
    if (!changed) changed = std::make_shared<const Graph>(change_(*region));
    region = changed;
  }
}

bool any_within(const Node& node, const std::function<bool(const Node&)>& holds) {
  return holds(node) || std::ranges::any_of(node.regions, [&](const Region& region) {
           return std::ranges::any_of(region->nodes, [&](const Node& inner) { return any_within(inner, holds); });
         });
}

bool has_effect(const Node& node) {
  if (node.regions.empty()) return category(node.op) == Category::effect;
  // Within a region, a write and a fence concern only that region's own values.
  return any_within(node, [](const Node& each) { return is_check(each.op) || each.op == Op::custom; });
}

Type result_type(const Node& control, size_t position) {
  const Graph& body = *control.regions.back();
  Type type = body.type(body.results[position]);
  if (control.op == Op::loop && std::cmp_greater_equal(position, control.attributes.carried))
    type.shape.insert(type.shape.begin(), control.attributes.size);
  return type;
}

std::vector<Type> result_types(const Node& control) {
  std::vector<Type> types(control.regions.back()->results.size());
  for (size_t position = 0; position < types.size(); ++position) types[position] = result_type(control, position);
  return types;
}

std::vector<Type> parameter_types(const Graph& graph) {
  std::vector<Type> types;
  types.reserve(graph.parameters.size());
  for (const Parameter& parameter : graph.parameters) types.push_back(graph.type(parameter.value));
  return types;
}

std::span<const Value> passed_operands(const Node& control) {
  return std::span(control.operands).subspan(control.op == Op::cond ? 1 : 0);
}

size_t chosen_region(Scalar selector, size_t count) {
  if (selector.dtype() == boolean) return selector.integer() != 0 ? 0 : 1;
  return std::clamp<int64_t>(selector.integer(), 0, static_cast<int64_t>(count) - 1);
}

std::vector<Value> view_chain(const Graph& graph, Value value) {
  std::vector<Value> chain{value};
  while (category(graph[chain.back()].op) == Category::view) chain.push_back(graph[chain.back()].operands[0]);
  return chain;
}

int written_parameter(const Graph& graph, const Node& write) {
  return graph.parameter_position(view_chain(graph, write.operands[0]).back());
}

bool is_packed(const Graph& graph, Value value) {
  while (category(graph[value].op) == Category::view || is_elementwise(graph[value].op))
    value = graph[value].operands[0];
  return graph[value].op == Op::parameter &&
         graph.parameters[graph.parameter_position(value)].kind == Parameter::Kind::packed;
}

bool is_widening(const Graph& graph, Value value) {
  const Node& node = graph[value];
  return node.op == Op::cast && node.type.dtype == f32 && is_half(graph.type(node.operands[0]).dtype);
}

Value without_reshapes(const Graph& graph, Value value) {
  while (graph[value].op == Op::reshape) value = graph[value].operands[0];
  return value;
}

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    for (const Value operand : node.operands) ++uses[operand];
  }
  for (const Value result : graph.results) ++uses[result];
  return uses;
}

bool has_read_size(const Graph& graph, const Expr& expr) {
  bool is_found = false;
  for_each_atom(expr, [&](const Atom& atom) { is_found |= atom.is_leaf() && graph.symbols[atom.id].is_read; });
  return is_found;
}

void substitute_symbols(Graph& graph, const Substitution& replace) {
  auto update = [&](Expr& expr) { expr = substitute(expr, replace); };
  for (Parameter& parameter : graph.parameters) std::ranges::for_each(parameter.strides, update);
  RegionChanger update_regions([&](Graph region) {
    substitute_symbols(region, replace);
    return region;
  });
  for (Node& node : graph.nodes) {
    std::ranges::for_each(node.type.shape, update);
    update(node.attributes.start);
    update(node.attributes.size);
    update_regions(node);
  }
}

Device device_of(const Graph& graph) {
  const auto found = std::ranges::find_if(graph.nodes, [](const Node& node) { return node.type.device != cpu; });
  return found == graph.nodes.end() ? cpu : found->type.device;
}

void place(Graph& graph, Device device) {
  RegionChanger place_regions([&](Graph region) {
    place(region, device);
    return region;
  });
  for (Node& node : graph.nodes) {
    node.type.device = device;
    place_regions(node);
  }
}

void fail_for_lack_of_callback(std::string_view name) {
  support::fail("{}: a custom operator is a function of the program that traced it, so it cannot run from text", name);
}

std::string to_string(Device device) { return device == cpu ? "cpu" : fmt::format("cuda({})", device.index); }

std::string to_string(const Type& type, std::span<const std::string> names) {
  const std::string device = type.device == cpu ? "" : " on " + to_string(type.device);
  return fmt::format("{}{}{}", braze::to_string(type.dtype), to_string(type.shape, names), device);
}

std::string to_string(const Guard& guard, std::span<const std::string> names) {
  // With the negative terms moved to the right, it reads as it was written.
  std::vector<Term> positive;
  std::ranges::copy_if(guard.expr.terms(), std::back_inserter(positive),
                       [](const Term& term) { return term.coefficient > 0; });
  const Expr left = Expr::sum(std::move(positive), std::max<int64_t>(guard.expr.constant(), 0));
  constexpr std::array<std::string_view, 3> relations{"==", "!=", ">="};
  return fmt::format("{} {} {}", to_string(left, names), relations[static_cast<size_t>(guard.relation)],
                     to_string(left - guard.expr, names));
}

}  // namespace braze::ir
