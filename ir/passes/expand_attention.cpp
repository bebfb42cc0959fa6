#include <limits>

#include "ir/expr/estimate.hpp"
#include "ir/graph/masking.hpp"
#include "ir/passes/passes.hpp"
#include "ir/passes/rewrite.hpp"

namespace braze::ir {
namespace {

// Below this, most lanes of a tile would be idle. The weights are then no larger than a few rows of the operands.
constexpr double fewest_tiled = 8;
// These then go across the lanes, and should fill a few vectors.
constexpr double fewest_keys_for_few_queries = 32;
constexpr double infinity = std::numeric_limits<double>::infinity();

/// How masked pairs are kept out of a sum: one at a time, which is for a compiler that fuses, or by further products.
enum class Masking : uint8_t { by_pairs, by_products };

class Expander {
 public:
  Expander(Graph& out, const Node& node) : out_(out), node_(node), last_(node.type.rank() - 1) {}

  Value mix(Value weights, Value values) {
    Shape shape = node_.type.shape;
    shape.back() = out_.type(values).shape.back();
    return emit(Op::contract, {weights, values}, node_.type.with(shape), {.batch = last_ - 1, .summed = 1});
  }

  Value attend(Masking masking) {
    const Value logits = node_.operands[0];
    const Value shift = replace(along_rows(Combine::max, logits), -infinity, 0);
    const Value weights = map(Op::exp, {map(Op::sub, {logits, spread(shift, logits)})});
    const Value total = along_rows(Combine::add, weights);
    const Value sums = mix_unmasked(map(Op::mul, {weights, node_.operands[2]}), masking);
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
  Value mix_unmasked(Value weights, Masking masking) {
    const Value values = node_.operands[1];
    if (!may_mask(out_, node_)) return mix(weights, values);
    const Value is_masked = compare(Op::eq, node_.operands[0], like(-infinity, weights));
    return masking == Masking::by_pairs ? mix_by_pairs(weights, values, is_masked)
                                        : mix_by_products(weights, values, is_masked);
  }

  Value mix_by_pairs(Value weights, Value values, Value is_masked) {
    Shape shape = out_.type(weights).shape;
    shape.push_back(out_.type(values).shape.back());
    auto repeated = [&](Value x, int dim) {
      Type type = out_.type(x);
      type.shape.insert(type.shape.begin() + dim, 1);
      return emit(Op::broadcast, {emit(Op::reshape, {x}, type)}, type.with(shape));
    };
    const Value shares = map(Op::mul, {repeated(weights, last_ + 1), repeated(values, last_ - 1)});
    const Value terms = map(Op::select, {repeated(is_masked, last_ + 1), like(0, shares), shares});
    shape.erase(shape.begin() + last_);
    return emit(Op::reduce, {terms}, node_.type.with(shape), {.combine = Combine::add, .dims = {last_}});
  }

  /// The finite values are mixed as usual, and the others counted. A NaN counts as an infinity of each sign.
  Value mix_by_products(Value weights, Value values, Value is_masked) {
    auto is_below_infinity = [&](Value x) { return compare(Op::lt, x, like(infinity, x)); };
    const Value is_seen = map(Op::select, {is_masked, like(0, weights), like(1, weights)});
    auto infinity_if_seen = [&](Value x) {
      const Value count = mix(is_seen, map(Op::select, {is_below_infinity(x), like(0, x), like(1, x)}));
      return map(Op::select, {compare(Op::eq, count, like(0, count)), count, like(infinity, count)});
    };
    const Value finite = map(Op::select, {is_below_infinity(map(Op::abs, {values})), values, like(0, values)});
    const Value others = map(Op::sub, {infinity_if_seen(values), infinity_if_seen(map(Op::neg, {values}))});
    return map(Op::add, {mix(weights, finite), others});
  }

  Value emit(Op op, std::vector<Value> operands, Type type, Attributes attributes = {}) {
    return out_.add({op, std::move(operands), std::move(type), std::move(attributes), {}, node_.origin});
  }
  Value map(Op op, const std::vector<Value>& operands) { return emit(op, operands, out_.type(operands.back())); }
  Value spread(Value column, Value model) { return emit(Op::broadcast, {column}, out_.type(model)); }
  Value constant(double value, const Type& type) {
    return emit(Op::full, {}, type, {.value = Scalar::from_real(value, type.dtype)});
  }
  Value like(double value, Value x) { return constant(value, out_.type(x)); }
  Value compare(Op op, Value a, Value b) { return emit(op, {a, b}, out_.type(a).with(boolean)); }

  Value replace(Value x, double unwanted, double instead) {
    return map(Op::select, {compare(Op::eq, x, like(unwanted, x)), like(instead, x), x});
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

Value expand(Graph& out, Node node, Masking masking) {
  if (!is_attention(node.op)) return out.add(std::move(node));
  Expander expander(out, node);
  return node.op == Op::mix ? expander.mix(node.operands[0], node.operands[1]) : expander.attend(masking);
}

Value expand_if_thin(Graph& out, Node node) {
  if (!is_attention(node.op)) return out.add(std::move(node));
  const auto sides = std::span(out.type(node.operands[0]).shape).last(2);
  if (seems(min(estimate(sides[0]), estimate(sides[1])) >= fewest_tiled)) return out.add(std::move(node));
  return expand(out, std::move(node), Masking::by_pairs);
}

}  // namespace

Graph expand_attention(const Graph& graph) {
  return rewrite(graph, expand_attention,
                 [](Graph& out, Node node, Value) { return expand(out, std::move(node), Masking::by_products); });
}

Graph expand_thin_attention(const Graph& graph) {
  return rewrite(graph, expand_thin_attention,
                 [](Graph& out, Node node, Value) { return expand_if_thin(out, std::move(node)); });
}

Graph expand_small_attention(const Graph& graph) {
  return rewrite(graph, expand_small_attention, [](Graph& out, Node node, Value) {
    if (node.op != Op::attention) return expand_if_thin(out, std::move(node));
    const auto sides = std::span(out.type(node.operands[0]).shape).last(2);
    const bool is_decoding =
        sides[0].is_constant() && sides[0] != 0 && seems(estimate(sides[1]) >= fewest_keys_for_few_queries);
    return is_decoding ? out.add(std::move(node)) : expand_if_thin(out, std::move(node));
  });
}

}  // namespace braze::ir
