#include <algorithm>
#include <numeric>

#include "fusion/legalize/legalize.hpp"
#include "ir/expr/estimate.hpp"
#include "ir/passes/rewrite.hpp"

namespace braze::fusion {
namespace {

using namespace ir;

// A result of four blocks of this side gives threads enough to share, and a thinner one is summed as a reduction.
constexpr double block_side = 256, fewest_blocks = 4, thinnest = 4;
// A part is this deep or more, so that storing and adding the parts costs next to nothing.
constexpr double shallowest_part = 2048;
constexpr int64_t most_parts = 16;

class Splitter {
 public:
  Splitter(Graph& out, const Node& node)
      : out_(out), node_(node), batch_(node.attributes.batch), left_(out.type(node.operands[0]).shape) {}

  /// The first summed dimension is cut into this many. One that divides it leaves no rest to multiply apart.
  int64_t count_parts() const {
    const std::span<const Expr> result = node_.type.shape;
    const Estimate rows = estimate(product(result.subspan(batch_, first_summed() - batch_)));
    const Estimate columns = estimate(product(result.subspan(first_summed())));
    const Estimate blocks =
        estimate(product(result.first(batch_))) * ceil(rows / block_side) * ceil(columns / block_side);
    if (node_.attributes.summed == 0 || seems(blocks >= fewest_blocks) || seems(min(rows, columns) < thinnest))
      return 1;
    const Estimate depth = estimate(product(std::span(left_).subspan(first_summed())));
    const int64_t most = min(depth / shallowest_part, estimate(length())).clamped(1, most_parts);
    for (int64_t parts = most; parts * 2 > most; --parts) {
      if (mod(length(), parts) == 0) return parts;
    }
    return most;
  }

  Value split(int64_t parts) {
    const Expr each = floordiv(length(), parts);
    auto in_parts = [&](Value x, int dim) {
      x = run_of(x, dim, 0, each * parts);
      Shape shape = out_.type(x).shape;
      shape[dim] = each;
      shape.insert(shape.begin() + dim, parts);
      x = emit(Op::reshape, {x}, shape);
      std::vector<int> order(shape.size());
      std::iota(order.begin(), order.end(), 0);
      std::rotate(order.begin(), order.begin() + dim, order.begin() + dim + 1);
      std::rotate(shape.begin(), shape.begin() + dim, shape.begin() + dim + 1);
      return emit(Op::permute, {x}, shape, {.dims = order});
    };
    const Value left = node_.operands[0];
    const Value right = node_.operands[1];
    Shape stacked = node_.type.shape;
    stacked.insert(stacked.begin(), parts);
    const Value shares = emit(Op::contract, {in_parts(left, first_summed()), in_parts(right, batch_)}, stacked,
                              {.batch = batch_ + 1, .summed = node_.attributes.summed});
    const Value total = emit(Op::reduce, {shares}, node_.type.shape, {.combine = Combine::add, .dims = {0}});
    const Expr rest = mod(length(), parts);
    if (rest == 0) return total;
    const Value last = emit(
        Op::contract, {run_of(left, first_summed(), each * parts, rest), run_of(right, batch_, each * parts, rest)},
        node_.type.shape, node_.attributes);
    return emit(Op::add, {total, last}, node_.type.shape);
  }

 private:
  int first_summed() const { return static_cast<int>(left_.size()) - node_.attributes.summed; }
  const Expr& length() const { return left_[first_summed()]; }

  Value emit(Op op, std::vector<Value> operands, const Shape& shape, Attributes attributes = {}) {
    return out_.add({op, std::move(operands), node_.type.with(shape), std::move(attributes), {}, node_.origin});
  }

  Value run_of(Value x, int dim, const Expr& start, const Expr& count) {
    Shape shape = out_.type(x).shape;
    shape[dim] = count;
    return emit(Op::slice, {x}, shape, {.dim = dim, .start = start});
  }

  Graph& out_;
  const Node& node_;
  int batch_;
  Shape left_;
};

}  // namespace

Graph split_k(const Graph& graph) {
  return rewrite(graph, split_k, [](Graph& out, Node node, Value) {
    // Threads share out the panels of packed weights, however few rows there are.
    const bool may_split =
        node.op == Op::contract && !is_packed(out, node.operands[0]) && !is_packed(out, node.operands[1]);
    const int64_t parts = may_split ? Splitter(out, node).count_parts() : 1;
    return parts > 1 ? Splitter(out, node).split(parts) : out.add(std::move(node));
  });
}

}  // namespace braze::fusion
