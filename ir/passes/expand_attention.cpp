#include <limits>

#include "ir/estimate.hpp"
#include "ir/passes.hpp"
#include "ir/passes/rewrite.hpp"

namespace braze::ir {
namespace {

// Below this, most lanes of a tile would be idle. The weights are then no larger than a few rows of the operands.
constexpr double fewest_tiled = 8;

class Expander {
 public:
  Expander(Graph& out, const Node& node) : out_(out), node_(node), last_(node.type.rank() - 1) {}

  Value mix(Value weights) {
    Shape shape = node_.type.shape;
    shape.back() = out_.type(node_.operands[1]).shape.back();
    return emit(Op::contract, {weights, node_.operands[1]}, node_.type.with(shape), {.batch = last_ - 1, .summed = 1});
  }

  Value attend() {
    const Value logits = node_.operands[0];
    const Value shift = replace(along_rows(Combine::max, logits), -std::numeric_limits<double>::infinity(), 0);
    const Value weights = map(Op::exp, {map(Op::sub, {logits, spread(shift, logits)})});
    const Value total = along_rows(Combine::add, weights);
    const Value sums = mix(map(Op::mul, {weights, node_.operands[2]}));
    Value result = map(Op::div, {sums, spread(replace(total, 0, 1), sums)});
    if (out_.type(result) == node_.type) return result;

    Expr start = 0;
    const std::array pieces{result, shift, total};
    result = constant(0, node_.type);
    for (const Value piece : pieces) {
      result = emit(Op::update, {result, piece}, node_.type, {.dim = last_, .start = start});
      start += out_.type(piece).shape.back();
    }
    return result;
  }

 private:
  Value emit(Op op, std::vector<Value> operands, Type type, Attributes attributes = {}) {
    return out_.add({op, std::move(operands), std::move(type), std::move(attributes), {}, node_.origin});
  }
  Value map(Op op, const std::vector<Value>& operands) { return emit(op, operands, out_.type(operands.back())); }
  Value spread(Value column, Value like) { return emit(Op::broadcast, {column}, out_.type(like)); }
  Value constant(double value, const Type& type) {
    return emit(Op::full, {}, type, {.value = Scalar::from_real(value, type.dtype)});
  }

  Value replace(Value x, double unwanted, double instead) {
    const Type type = out_.type(x);
    const Value is_unwanted = emit(Op::eq, {x, constant(unwanted, type)}, type.with(boolean));
    return map(Op::select, {is_unwanted, constant(instead, type), x});
  }

  Value along_rows(Combine how, Value x) {
    Shape shape = out_.type(x).shape;
    shape.pop_back();
    const Value reduced = emit(Op::reduce, {x}, node_.type.with(shape), {.combine = how, .dims = {last_}});
    shape.emplace_back(1);
    return emit(Op::reshape, {reduced}, node_.type.with(shape));
  }

  Graph& out_;
  const Node& node_;
  int last_;
};

Value expand(Graph& out, Node node, Value /*old*/) {
  if (!is_mixing(node.op)) return out.add(std::move(node));
  return node.op == Op::mix ? Expander(out, node).mix(node.operands[0]) : Expander(out, node).attend();
}

}  // namespace

Graph expand_attention(const Graph& graph) { return rewrite(graph, expand_attention, expand); }

Graph expand_thin_attention(const Graph& graph) {
  return rewrite(graph, expand_thin_attention, [](Graph& out, Node node, Value old) {
    if (!is_mixing(node.op)) return out.add(std::move(node));
    const auto sides = std::span(out.type(node.operands[0]).shape).last(2);
    if (seems(min(estimate(sides[0]), estimate(sides[1])) >= fewest_tiled)) return out.add(std::move(node));
    return expand(out, std::move(node), old);
  });
}

}  // namespace braze::ir
