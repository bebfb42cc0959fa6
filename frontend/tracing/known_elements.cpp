#include "frontend/tracing/known_elements.hpp"

#include <cmath>
#include <set>

#include "frontend/tracing/trace.hpp"
#include "ir/expr/bounds.hpp"

namespace braze::frontend {
namespace {

/// In row-major order.
void to_next(std::span<int64_t> index, std::span<const int64_t> sizes) {
  for (size_t d = index.size(); d-- > 0;) {
    index[d] = (index[d] + 1) % sizes[d];
    if (index[d] != 0) return;
  }
}

using ir::Expr;
using ir::Op;
using Elements = std::vector<KnownElement>;

constexpr int64_t most_known_elements = 128;  // the widths that pad the most dimensions
constexpr size_t most_visited_nodes = 4096;   // keeps each question short, in a long chain of small tensors
constexpr int64_t most_known_complexity = 128;

/// Nothing unless it is small, and exact.
std::optional<std::vector<int64_t>> small_sizes(const ir::Type& type) {
  std::vector<int64_t> sizes;
  for (const Expr& size : type.shape) {
    if (!size.is_constant() || size.constant() > most_known_elements) return std::nullopt;
    sizes.push_back(size.constant());
  }
  return type.elements().constant() <= most_known_elements ? std::optional(sizes) : std::nullopt;
}

KnownElement known_constant(ir::Scalar value) {
  constexpr double largest_whole = 0x1p53;
  KnownElement element{value, {}, true};
  const double real = value.real();
  if (!is_floating_point(value.dtype()) || (std::trunc(real) == real && std::abs(real) <= largest_whole))
    element.exact = value.to(i64).integer();
  return element;
}

/// 1 if it is, and else 0.
Expr is_positive(const Expr& x) { return ir::min(ir::max(x, 0), 1); }
Expr is_nonzero(const Expr& x) { return ir::provably_unequal(x, 0) ? 1 : ir::min(ir::max(x, -x), 1); }

/// Only a division adds guards, on the signs of its operands.
std::optional<Expr> apply_exactly(const ir::Node& node, std::span<const Expr> x) {
  const DType dtype = node.type.dtype;
  switch (node.op) {
    case Op::cast: return dtype == boolean ? is_nonzero(x[0]) : x[0];
    case Op::floor:
    case Op::ceil:
    case Op::trunc:
    case Op::round: return x[0];
    case Op::neg: return -x[0];
    case Op::abs: return ir::max(x[0], -x[0]);
    case Op::add: return x[0] + x[1];
    case Op::sub: return x[0] - x[1];
    case Op::mul: return x[0] * x[1];
    case Op::min: return ir::min(x[0], x[1]);
    case Op::max: return ir::max(x[0], x[1]);
    case Op::eq: return 1 - is_nonzero(x[0] - x[1]);
    case Op::ne: return is_nonzero(x[0] - x[1]);
    case Op::lt: return is_positive(x[1] - x[0]);
    case Op::le: return 1 - is_positive(x[0] - x[1]);
    case Op::select: return x[2] + x[0] * (x[1] - x[2]);
    case Op::div:
    case Op::rem:
      if (is_floating_point(dtype) || to_dim(x[1]) == 0) return std::nullopt;
      return to_expr(node.op == Op::div ? to_dim(x[0]) / to_dim(x[1]) : to_dim(x[0]) % to_dim(x[1]));
    default: break;
  }
  if (dtype != boolean) return std::nullopt;
  if (node.op == Op::bit_and) return x[0] * x[1];
  return node.op == Op::bit_or ? ir::max(x[0], x[1]) : is_nonzero(x[0] - x[1]);
}

/// Whether the dtype holds it with no rounding or wrapping, which becomes a guard.
bool is_held_by(DType dtype, const Expr& x) {
  if (dtype == i64 || dtype == f64 || dtype == boolean) return true;
  if (dtype != i32 && dtype != f32) return false;
  const int64_t largest = dtype == f32 ? int64_t{1} << 24 : std::numeric_limits<int32_t>::max();
  return to_dim(x) <= largest && to_dim(x) >= -largest;
}

KnownElement apply_to_elements(const ir::Node& node, const Elements& operands) {
  if (node.op == Op::select && operands[0].exact && operands[0].exact->is_constant())
    return operands[*operands[0].exact != 0 ? 1 : 2];
  std::vector<ir::Scalar> present;
  std::vector<Expr> exact;
  for (const KnownElement& operand : operands) {
    if (!operand.present) return {};
    present.push_back(*operand.present);
    if (operand.exact) exact.push_back(*operand.exact);
  }
  const ir::Scalar value = apply(node.op, present, node.type.dtype);
  if (std::ranges::all_of(operands, &KnownElement::is_constant)) return known_constant(value);
  try {
    const std::optional<Expr> result = exact.size() == operands.size() ? apply_exactly(node, exact) : std::nullopt;
    if (result && result->complexity() <= most_known_complexity && is_held_by(node.type.dtype, *result))
      return {value, result, result->is_constant()};
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it overflows, as with a bound that stands for "the end"
  }
  return {value};
}

class Evaluator {
 public:
  KnownElements run(ir::Value root) {
    std::set<ir::Value> visited;
    for (std::vector pending{root}; !pending.empty() && visited.size() < most_visited_nodes;) {
      const ir::Value value = pending.back();
      pending.pop_back();
      const ir::Node& node = graph_[value];
      if (!node.regions.empty() || !small_sizes(node.type) || !visited.insert(value).second) continue;
      pending.insert(pending.end(), node.operands.begin(), node.operands.end());
    }
    for (const ir::Value value : visited) known_[value] = evaluate(graph_[value]);
    return {std::move(known_[root]), std::move(sizes_)};
  }

 private:
  using Index = std::vector<int64_t>;

  Elements evaluate(const ir::Node& node) {
    const Index sizes = small_sizes(node.type).value();
    Elements elements(node.type.elements().constant());
    if (!std::ranges::all_of(node.operands, [&](ir::Value each) { return known_.contains(each); })) return elements;
    Index index(sizes.size());
    for (size_t position = 0; position < elements.size(); ++position) {
      elements[position] = element_of(node, position, index);
      to_next(index, sizes);
    }
    return elements;
  }

  KnownElement at(ir::Value value, const Index& index) {
    int64_t position = 0;
    for (size_t d = 0; d < index.size(); ++d) {
      const int64_t size = graph_.type(value).shape[d].constant();
      if (index[d] < 0 || index[d] >= size) return {};
      position = position * size + index[d];
    }
    return known_[value][position];
  }

  KnownElement size_of(const Expr& size) {
    const Expr resolved = trace_.symbols().resolve(size);
    sizes_.push_back(resolved);
    return {ir::Scalar::from_integer(ir::evaluate(resolved, trace_.symbols().values()), i64), resolved,
            resolved.is_constant()};
  }

  KnownElement reduced(const ir::Node& node, size_t position) {
    const Index sizes = small_sizes(graph_.type(node.operands[0])).value();
    const std::vector<int>& dims = node.attributes.dims;
    std::optional<KnownElement> total;
    Index index(sizes.size());
    for (const KnownElement& element : known_[node.operands[0]]) {
      size_t place = 0;
      for (int d = 0; d < std::ssize(sizes); ++d)
        place = std::ranges::count(dims, d) > 0 ? place : place * sizes[d] + index[d];
      if (place == position)
        total = total ? apply_to_elements({.op = to_op(node.attributes.combine), .type = node.type}, {*total, element})
                      : element;
      to_next(index, sizes);
    }
    return total.value_or(known_constant(identity(node.attributes.combine, node.type.dtype)));
  }

  KnownElement moved(const ir::Node& node, Index index) {
    const ir::Attributes& with = node.attributes;
    const ir::Value source = node.operands[0];
    if (!with.start.is_constant()) return {};
    if (node.op == Op::slice) index[with.dim] = with.start.constant() + index[with.dim] * with.step;
    if (node.op == Op::gather) {
      const KnownElement place = at(node.operands[1], index);
      if (!place.is_constant) return {};
      index[with.dim] = place.present.value().integer();
    }
    if (node.op == Op::update) {
      const int64_t offset = index[with.dim] - with.start.constant();
      if (offset >= 0 && offset % with.step == 0 &&
          offset / with.step < graph_.type(node.operands[1]).shape[with.dim].constant()) {
        index[with.dim] = offset / with.step;
        return at(node.operands[1], index);
      }
    }
    Index from = index;
    for (size_t d = 0; d < index.size(); ++d) {
      if (node.op == Op::permute) from[with.dims[d]] = index[d];
      if (node.op == Op::broadcast && graph_.type(source).shape[d] == 1) from[d] = 0;
    }
    return at(source, from);
  }

  KnownElement element_of(const ir::Node& node, size_t position, const Index& index) {
    switch (node.op) {
      case Op::full: return known_constant(node.attributes.value);
      case Op::iota: return known_constant(ir::Scalar::from_integer(index[0], node.type.dtype));
      case Op::size: return size_of(node.attributes.size);
      case Op::reshape:
      case Op::detach:
      case Op::composite: return known_[node.operands[0]][position];
      case Op::broadcast:
      case Op::permute:
      case Op::slice:
      case Op::update:
      case Op::gather: return moved(node, index);
      case Op::reduce: return reduced(node, position);
      default: break;
    }
    if (!is_elementwise(node.op)) return {};
    Elements operands;
    for (const ir::Value operand : node.operands) operands.push_back(known_[operand][position]);
    return apply_to_elements(node, operands);
  }

  Trace& trace_ = *Trace::current();
  const ir::Graph& graph_ = trace_.graph();
  std::map<ir::Value, Elements> known_;
  std::vector<Expr> sizes_;
};

}  // namespace

std::optional<KnownElements> find_known_elements(ir::Value value) {
  return small_sizes(Trace::current()->graph().type(value)) ? std::optional(Evaluator().run(value)) : std::nullopt;
}

}  // namespace braze::frontend
