#include "fusion/stages/instances.hpp"

#include <algorithm>

#include "ir/expr/bounds.hpp"
#include "support/hash.hpp"

namespace braze::fusion {

using ir::Expr;
using ir::Op;

ir::Index index_before_view(const ir::Node& view, const ir::Shape& source, const ir::Index& index) {
  if (view.op == Op::reshape) return ir::index_before_reshape(index, view.type.shape, source);
  const ir::Attributes& at = view.attributes;
  ir::Index before = index;
  for (size_t d = 0; d < index.size(); ++d) {
    if (view.op == Op::broadcast && source[d] == 1) before[d] = 0;
    if (view.op == Op::permute) before[at.dims[d]] = index[d];
  }
  if (view.op == Op::slice) before[at.dim] = at.start + index[at.dim] * at.step;
  if (view.op == Op::diagonal) before.push_back(index.back());
  if (view.op == Op::window) *before.erase(before.begin() + at.dim) += index[at.dim];
  return before;
}

std::optional<int> dim_in_operand(const ir::Graph& graph, ir::Value value, size_t operand, int dim) {
  const ir::Node& node = graph[value];
  const ir::Shape& source = graph.type(node.operands[operand]).shape;
  if (ir::is_elementwise(node.op)) return dim;
  if (node.op == Op::contract) {
    const int rows = graph.type(node.operands[0]).rank() - node.attributes.summed;
    if (dim < node.attributes.batch) return dim;
    if ((dim < rows) != (operand == 0)) return -1;
    return operand == 0 ? dim : dim - rows + node.attributes.batch + node.attributes.summed;
  }
  if (category(node.op) != ir::Category::view || node.type.shape[dim] == 1) return std::nullopt;
  ir::Index index;
  for (const Expr& size : node.type.shape) index.push_back(Expr::axis(static_cast<int>(index.size()), size));
  const ir::Index before = index_before_view(node, source, index);
  auto moves = [&](const Expr& coordinate) { return coordinate.contains(ir::AtomKind::axis, dim); };
  const auto found = static_cast<int>(std::ranges::find_if(before, moves) - before.begin());
  if (found == std::ssize(before)) return -1;
  const bool is_same = before[found] == index[dim] && source[found] == node.type.shape[dim];
  return is_same && std::ranges::count_if(before, moves) == 1 ? std::optional(found) : std::nullopt;
}

int64_t Instance::complexity() const {
  int64_t largest = 0;
  for (const Expr& coordinate : index) largest = std::max(largest, coordinate.complexity());
  for (const Condition& condition : conditions) largest += 1 + condition.index.complexity();
  return largest;
}

int Instances::request(ir::Value node, int stage, ir::Index index, std::vector<Condition> conditions) {
  size_t key = support::hash_combine(0, node, stage);
  for (const Expr& coordinate : index) key = support::hash_combine(key, coordinate.hash());
  for (auto [match, end] = by_hash_.equal_range(key); match != end; ++match) {
    const Instance& known = instances_[match->second];
    if (known.node == node && known.stage == stage && known.index == index && known.conditions == conditions) {
      return match->second;
    }
  }
  const int id = static_cast<int>(instances_.size());
  instances_.push_back({node, stage, std::move(index), std::move(conditions)});
  by_node_[node].push_back(id);
  by_hash_.emplace(key, id);
  return id;
}

void Instances::expand(int instance) {
  Instance& self = instances_[instance];
  const ir::Node& node = graph_[self.node];
  const ir::Attributes& at = node.attributes;
  auto require = [&](size_t operand, const ir::Index& index) {
    std::vector<Condition> conditions = self.conditions;
    conditions.insert(conditions.end(), self.selector.begin(), self.selector.end());
    self.operands.push_back(request(node.operands[operand], self.stage, index, std::move(conditions)));
  };
  auto select_where = [&](const Expr& index, const Expr& extent) {
    if (!ir::provably_within(index, extent)) self.selector.push_back({index, extent});
  };

  ir::Index index = self.index;
  if (category(node.op) == ir::Category::view) {
    require(0, index_before_view(node, graph_.type(node.operands[0]).shape, index));
  } else if (node.op == Op::gather) {
    require(1, index);
    index[at.dim] = Expr::loaded(self.operands[0]);
    select_where(index[at.dim], graph_.type(node.operands[0]).shape[at.dim]);
    require(0, index);
  } else if (node.op == Op::update) {
    require(0, index);
    const Expr distance = index[at.dim] - at.start;
    index[at.dim] = ir::floordiv(distance, at.step);
    const Expr& length = graph_.type(node.operands[1]).shape[at.dim];
    if (ir::provably_at_most(index[at.dim], -1) || ir::provably_at_most(length, index[at.dim])) return;
    select_where(index[at.dim], length);
    select_where(ir::mod(distance, at.step), 1);
    require(1, index);
  } else {
    for (size_t operand = 0; operand < node.operands.size(); ++operand) require(operand, index);
  }
}

}  // namespace braze::fusion
