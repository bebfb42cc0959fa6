#pragma once
#include "ir/graph/graph.hpp"

namespace braze::ir {

/// A logit of `-inf` masks a pair of an `attention`, which then adds nothing, whatever its value. This is false where
/// the logits are only scaled scores, and so no work need be spent on that.
inline bool may_mask(const Graph& graph, const Node& attention) {
  const Node& logits = graph[attention.operands[0]];
  const Node& unscaled = logits.op == Op::mul ? graph[logits.operands[0]] : logits;
  return attention.op == Op::attention && unscaled.op != Op::scores;
}

}  // namespace braze::ir
