#include <algorithm>

#include "ir/expr/estimate.hpp"
#include "ir/passes/passes.hpp"
#include "ir/passes/rewrite.hpp"

namespace braze::ir {
namespace {

class Hoister {
 public:
  Hoister(Graph& out, Node loop) : out_(out), loop_(std::move(loop)), body_(*loop_.regions[0]) {
    for (const Node& node : body_.nodes) {
      if (node.op == Op::write) written_.push_back(view_chain(body_, node.operands[0]).back());
    }
    for (Value value = 0; value < body_.size(); ++value) facts_.push_back(examine(value));
  }

  Value run() {
    std::vector<bool> is_needed(body_.nodes.size());
    std::vector<Value> hoisted;
    for (const Value result : body_.results) is_needed[result] = true;
    for (Value value = body_.size(); value-- > 0;) {
      if (facts_[value].is_invariant && !is_needed[value]) continue;
      if (is_worth_hoisting(value)) {
        hoisted.push_back(value);
      } else {
        for (const Value operand : body_[value].operands) is_needed[operand] = true;
      }
    }
    if (!hoisted.empty()) hoist(hoisted);
    return out_.add(std::move(loop_));
  }

 private:
  struct Facts {
    bool is_invariant = false;
    Estimate stored = 0;  // the elements of the largest array that it is computed from; none if that lives in tiles
  };

  Facts examine(Value value) const {
    const Node& node = body_[value];
    const Estimate elements = estimate(node.type.elements());
    if (node.op == Op::parameter) {
      const Attributes& at = loop_.attributes;
      const int position = node.attributes.position;
      const bool is_kept =
          position < at.carried && body_.results[position] == value && std::ranges::count(written_, value) == 0;
      return {is_kept || position >= at.carried + at.sliced, elements};
    }
    Facts facts{has_result(node.op), node.op == Op::iota ? elements : 1};
    bool is_tiled = node.op == Op::scores;
    for (const Value operand : node.operands) {
      facts = {facts.is_invariant && facts_[operand].is_invariant, max(facts.stored, facts_[operand].stored)};
      is_tiled |= seems(facts_[operand].stored <= 0) && category(node.op) != Category::reduction;
    }
    if (category(node.op) == Category::reduction) facts.stored = elements;
    if (is_tiled) facts.stored = 0;
    return facts;
  }

  /// What is hoisted gets stored, so not an outer product of small things, such as the mask of an attention. Nor what a
  /// product reads faster as it is: 16-bit floats, and packed weights.
  bool is_worth_hoisting(Value value) const {
    const Node& node = body_[value];
    return facts_[value].is_invariant && category(node.op) != Category::source && category(node.op) != Category::view &&
           !is_widening(body_, value) && !is_packed(body_, value) &&
           seems(estimate(node.type.elements()) <= facts_[value].stored);
  }

  /// Copies all that is invariant, and leaves what is then dead on either side to the next pass.
  void hoist(const std::vector<Value>& hoisted) {
    std::vector<Value> outside(body_.nodes.size(), no_value);
    for (Value value = 0; value < body_.size(); ++value) {
      if (!facts_[value].is_invariant) continue;
      Node node = body_[value];
      for (Value& operand : node.operands) operand = outside[operand];
      outside[value] = node.op == Op::parameter ? loop_.operands[node.attributes.position] : out_.add(std::move(node));
    }
    Graph body = body_;
    for (const Value value : hoisted) {
      const Type& type = body_.type(value);
      const int position = static_cast<int>(body.parameters.size());
      body.nodes[value] = {.op = Op::parameter, .type = type, .attributes = {.position = position}};
      body.parameters.push_back({value, "hoisted", contiguous_strides(type.shape)});
      loop_.operands.push_back(outside[value]);
    }
    loop_.regions[0] = std::make_shared<const Graph>(std::move(body));
  }

  Graph& out_;
  Node loop_;
  const Graph& body_;
  std::vector<Value> written_;  // parameters
  std::vector<Facts> facts_;
};

}  // namespace

Graph hoist_invariants(const Graph& graph) {
  return rewrite(graph, hoist_invariants, [](Graph& out, Node node, Value) {
    return is_loop(node.op) ? Hoister(out, std::move(node)).run() : out.add(std::move(node));
  });
}

}  // namespace braze::ir
