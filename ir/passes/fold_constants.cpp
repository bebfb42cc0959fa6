#include <algorithm>

#include "ir/expr/bounds.hpp"
#include "ir/graph/routines.hpp"
#include "ir/passes/passes.hpp"
#include "ir/passes/rewrite.hpp"

namespace braze::ir {
namespace {

/// A rule either returns the value that replaces the node, or returns nothing and may have changed the node.
class Folder {
 public:
  Folder(Graph& out, Node node) : out_(out), node_(std::move(node)) {}

  Value run() {
    std::optional<Value> folded = fold_empty();
    if (node_.op == Op::complex || node_.op == Op::real || node_.op == Op::imag || node_.op == Op::reinterpret)
      return folded ? *folded : out_.add(std::move(node_));  // these go with split_complex
    if (!folded && is_elementwise(node_.op)) folded = fold_elementwise();
    if (!folded && category(node_.op) == Category::view) folded = fold_view();
    if (!folded) folded = fold_other();
    return folded ? *folded : out_.add(std::move(node_));
  }

 private:
  Value operand(size_t position) const { return node_.operands[position]; }
  bool is_empty(size_t position) const { return out_.type(operand(position)).elements() == 0; }
  std::optional<Scalar> constant(size_t position) const {
    const Node& input = out_[operand(position)];
    return input.op == Op::full ? std::optional(input.attributes.value) : std::nullopt;
  }
  bool equals(size_t position, double value) const {
    return constant(position) == Scalar::from_real(value, node_.type.dtype);
  }
  Value fill(Scalar value) {
    return out_.add({.op = Op::full,
                     .type = node_.type,
                     .attributes = {.value = value.to(node_.type.dtype)},
                     .origin = node_.origin});
  }

  // Afterwards only `full` and parameters are known to be empty, and fusion never meets an extent of zero.
  std::optional<Value> fold_empty() {
    if (has_result(node_.op) && node_.type.elements() == 0) return fill({});
    if (category(node_.op) == Category::effect && node_.op != Op::fence && is_empty(0)) return no_value;
    if (node_.op == Op::reduce && is_empty(0)) return fill(identity(node_.attributes.combine, node_.type.dtype));
    const bool reads = node_.op == Op::gather || is_contraction(node_.op) || find_routine(node_.op) != nullptr;
    if ((reads || category(node_.op) == Category::view) && is_empty(0)) return fill({});
    if ((node_.op == Op::scatter || node_.op == Op::update) && is_empty(1)) return operand(0);
    return std::nullopt;
  }

  // Only identities that hold for NaN, infinities and both zeros: x + 0.0 is not one, and neither is x * 0.
  std::optional<Value> fold_elementwise() {
    std::vector<Scalar> constants;
    for (size_t i = 0; i < node_.operands.size(); ++i) {
      if (const auto value = constant(i)) constants.push_back(*value);
    }
    if (constants.size() == node_.operands.size()) return fill(apply(node_.op, constants, node_.type.dtype));

    const Op op = node_.op;
    if (op == Op::cast && out_.type(operand(0)) == node_.type) return operand(0);
    if (op == Op::cast && is_widening(out_, operand(0)) && out_.type(out_[operand(0)].operands[0]) == node_.type)
      return out_[operand(0)].operands[0];
    if (op == Op::select) {
      if (const auto condition = constant(0)) return operand(condition->integer() != 0 ? 1 : 2);
    }
    if (op == Op::add || op == Op::mul) {
      const double neutral = op == Op::add ? -0.0 : 1;
      if (equals(0, neutral)) return operand(1);
      if (equals(1, neutral)) return operand(0);
    }
    if ((op == Op::sub && equals(1, 0)) || (op == Op::div && equals(1, 1))) return operand(0);
    return std::nullopt;
  }

  /// Looks through the updates that lie beside a slice, for that very slice or for what they started from. It settles
  /// for no version in between, which could then not be updated in place.
  std::optional<Value> fold_slice_of_updates() {
    constexpr int most_skipped = 256;  // keeps the pass linear
    const Attributes& at = node_.attributes;
    auto ends_before = [&](const Attributes& run, const Type& type, const Expr& position) {
      return provably_at_most(run.start + type.shape[at.dim] * run.step, position);
    };
    Value source = operand(0);
    for (int skipped = 0; out_[source].op == Op::update; ++skipped) {
      const Node& update = out_[source];
      if (skipped == most_skipped || at.step < 0 || update.attributes.dim != at.dim) return std::nullopt;
      const Type& piece = out_.type(update.operands[1]);
      if (update.attributes == at && piece == node_.type) return update.operands[1];
      if (!ends_before(at, node_.type, update.attributes.start) && !ends_before(update.attributes, piece, at.start))
        return std::nullopt;
      source = update.operands[0];
    }
    node_.operands[0] = source;
    return std::nullopt;
  }

  std::optional<Value> fold_view() {
    if (const auto piece = node_.op == Op::slice ? fold_slice_of_updates() : std::nullopt) return piece;
    if (const auto value = constant(0)) return fill(*value);
    Attributes& at = node_.attributes;
    if (const Node& input = out_[operand(0)]; input.op == node_.op) {
      if (node_.op == Op::permute) {
        for (int& dim : at.dims) dim = input.attributes.dims[dim];
      }
      const bool absorbs = node_.op == Op::permute || node_.op == Op::reshape || node_.op == Op::broadcast;
      if (absorbs) node_.operands = input.operands;
    }
    const bool keeps_order = std::ranges::is_sorted(at.dims) && at.start == 0 && at.step == 1;
    return keeps_order && out_.type(operand(0)) == node_.type ? std::optional(operand(0)) : std::nullopt;
  }

  std::optional<Value> fold_other() {
    const Attributes& at = node_.attributes;
    if (node_.op == Op::size && at.size.is_constant()) return fill(Scalar::from_integer(at.size.constant(), i64));
    if (node_.op == Op::iota && node_.type.elements() == 1) return fill({});
    if (node_.op == Op::update && at.start == 0 && at.step == 1 && out_.type(operand(1)) == node_.type)
      return operand(1);
    if (node_.op == Op::scan && node_.type.shape[at.dim] == 1) {
      if (at.combine != Combine::add || !is_floating_point(node_.type.dtype)) return operand(0);
      node_ = {.op = Op::add, .operands = {operand(0), fill({})}, .type = node_.type, .origin = node_.origin};
      return fold_elementwise();
    }
    if (node_.op == Op::write && operand(0) == operand(1)) return no_value;
    if (const auto selector = node_.op == Op::cond ? constant(0) : std::nullopt) {
      node_.op = Op::call;
      node_.regions = {node_.regions[chosen_region(*selector, node_.regions.size())]};
      node_.operands.erase(node_.operands.begin());
    }
    return std::nullopt;
  }

  Graph& out_;
  Node node_;
};

}  // namespace

Graph fold_constants(const Graph& graph) {
  return rewrite(graph, fold_constants,
                 [](Graph& out, Node node, Value) { return Folder(out, std::move(node)).run(); });
}

}  // namespace braze::ir
