#include <unordered_map>

#include <algorithm>
#include "ir/passes/passes.hpp"
#include "ir/passes/rewrite.hpp"
#include "support/hash.hpp"

namespace braze::ir {
namespace {

size_t hash(const Node& node) {
  const Attributes& at = node.attributes;
  size_t seed = support::hash_combine(static_cast<size_t>(node.op), static_cast<uint64_t>(node.type.dtype));
  for (const Value operand : node.operands) seed = support::hash_combine(seed, operand);
  for (const Expr& size : node.type.shape) seed = support::hash_combine(seed, size.hash());
  for (const int dim : at.dims) seed = support::hash_combine(seed, dim);
  return support::hash_combine(seed, at.value.integer(), at.start.hash(), at.size.hash(), at.position);
}

bool computes_the_same(const Node& a, const Node& b) {
  return a.op == b.op && a.operands == b.operands && a.type == b.type && a.attributes == b.attributes;
}

/// A loop may stack one value twice.
int first_equal_result(const Node& control, int position) {
  if (control.op != Op::loop || position < control.attributes.carried) return position;
  const std::vector<Value>& results = control.regions[0]->results;
  return static_cast<int>(std::find(results.begin() + control.attributes.carried, results.end(), results[position]) -
                          results.begin());
}

}  // namespace

// A repeated effect goes too: a check can only fail after its twin has, and a write changes nothing more.
Graph eliminate_common_subexpressions(const Graph& graph) {
  std::unordered_multimap<size_t, Value> seen;
  return rewrite(graph, eliminate_common_subexpressions, [&](Graph& out, Node node, Value) {
    if (node.op == Op::fence) seen = {};
    if (node.op == Op::fence || !node.regions.empty()) return out.add(std::move(node));
    if (node.op == Op::result)
      node.attributes.position = first_equal_result(out[node.operands[0]], node.attributes.position);
    const size_t key = hash(node);
    for (auto [match, end] = seen.equal_range(key); match != end; ++match) {
      if (computes_the_same(out[match->second], node)) return match->second;
    }
    return seen.emplace(key, out.add(std::move(node)))->second;
  });
}

}  // namespace braze::ir
