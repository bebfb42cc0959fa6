#include "fusion/constants/viewer.hpp"

#include <utility>

namespace braze::fusion {
namespace {

using ir::Expr;
using ir::Op;
using ir::Value;

/// Whether the update goes after all that earlier ones have put into an empty array, as in a concatenation.
bool appends(const ir::Graph& graph, const ir::Node& update) {
  const ir::Node& earlier = graph[update.operands[0]];
  const ir::Attributes& at = earlier.attributes;
  return earlier.op == Op::update && at.dim == update.attributes.dim && at.step == 1 &&
         at.start + graph.type(earlier.operands[1]).shape[at.dim] == update.attributes.start &&
         (graph[earlier.operands[0]].op == Op::full || appends(graph, earlier));
}

}  // namespace

void Viewer::apply(Op op, ir::Shape shape, ir::Attributes attributes) {
  value = out_.add({op, {value}, out_.type(value).with(std::move(shape)), std::move(attributes), {}, origin_});
}

void Viewer::permute(const std::vector<int>& dims) {
  ir::Shape permuted;
  for (const int dim : dims) permuted.push_back(shape()[dim]);
  apply(Op::permute, std::move(permuted), {.dims = dims});
}

void Viewer::pad(int dim, const Expr& length) {
  ir::Type padded = out_.type(value);
  if (std::exchange(padded.shape[dim], length) == length) return;
  const Value zeros = out_.add({Op::full, {}, padded, {.value = ir::Scalar().to(padded.dtype)}, {}, origin_});
  value = out_.add({Op::update, {zeros, value}, padded, {.dim = dim}, {}, origin_});
}

bool Viewer::undo(const ir::Graph& graph, Value last, Value first) {
  while (last != first) {
    const ir::Node& node = graph[last];  // until the next node is added, since that may be to the same graph
    if (node.op == Op::update && ir::view_chain(graph, node.operands[1]).back() != first && appends(graph, node)) {
      last = node.operands[0];
      continue;
    }
    if (node.op != Op::update && node.op != Op::reshape && node.op != Op::permute && node.op != Op::detach)
      return false;
    last = node.operands.back();
    ir::Attributes attributes = node.attributes;
    for (int d = 0; d < std::ssize(attributes.dims); ++d) attributes.dims[node.attributes.dims[d]] = d;
    apply(node.op == Op::update ? Op::slice : node.op, graph.type(last).shape, std::move(attributes));
  }
  return true;
}

}  // namespace braze::fusion
