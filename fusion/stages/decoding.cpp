#include "fusion/stages/decoding.hpp"

#include <algorithm>

#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

// Along the longest path, in ir::cost_of units. It has room for a table and a division, and none for long functions.
constexpr int most_decoding_cost = 32;
// An integer that is repeated more often than it has bits is an index or a label.
constexpr double most_values_in_a_word = 32;

}  // namespace

std::vector<bool> find_decoded(const ir::Graph& graph) {
  constexpr int none = -1;
  std::vector<int> costs(graph.nodes.size(), none);
  std::vector<bool> is_decoded(graph.nodes.size());
  for (ir::Value value = 0; value < graph.size(); ++value) {
    const ir::Node& node = graph[value];
    const ir::Category kind = category(node.op);
    const bool is_rounded = node.op == ir::Op::cast && itemsize(node.type.dtype) == 1 &&
                            is_floating_point(graph.type(node.operands[0]).dtype);
    if (node.op == ir::Op::parameter || kind == ir::Category::projection || is_rounded) {
      if (ir::is_integer(node.type.dtype) && node.type.dtype != i64) costs[value] = 0;
      continue;
    }
    if (!ir::is_elementwise(node.op) && kind != ir::Category::view && kind != ir::Category::indexing) continue;
    if (node.op == ir::Op::broadcast &&
        seems(ir::estimate(node.type.elements()) >
              ir::estimate(graph.type(node.operands[0]).elements()) * most_values_in_a_word))
      continue;
    int before = none;
    for (const ir::Value operand : node.operands) before = std::max(before, costs[operand]);
    is_decoded[value] = before != none && before + describe(node.op).cost <= most_decoding_cost;
    if (is_decoded[value]) costs[value] = before + describe(node.op).cost;
  }
  return is_decoded;
}

}  // namespace braze::fusion
