#include "fusion/instances.hpp"

#include <algorithm>

#include "ir/bounds.hpp"
#include "ir/hash.hpp"

namespace braze::fusion {

using ir::Expr;
using ir::Op;
using Kind = ir::Statement::Kind;

ir::Index index_before_view(const ir::Node& view, const ir::Shape& source, const ir::Index& index) {
  if (view.op == Op::reshape) return ir::index_before_reshape(index, view.type.shape, source);
  const ir::Attributes& at = view.attributes;
  ir::Index before = index;
  for (size_t d = 0; d < index.size(); ++d) {
    if (view.op == Op::broadcast && source[d] == 1) before[d] = 0;
    if (view.op == Op::permute) before[at.dims[d]] = index[d];
  }
  if (view.op == Op::slice) before[at.dim] = at.start + index[at.dim] * at.step;
  return before;
}

int64_t Instance::complexity() const {
  int64_t largest = 0;
  for (const Expr& coordinate : index) largest = std::max(largest, coordinate.complexity());
  for (const Condition& condition : conditions) largest += 1 + condition.index.complexity();
  return largest;
}

int Instances::request(ir::Value node, int stage, ir::Index index, std::vector<Condition> conditions) {
  size_t key = ir::mix(ir::mix(0, node), stage);
  for (const Expr& coordinate : index) key = ir::mix(key, coordinate.hash());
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
    select_where(index[at.dim], graph_.type(node.operands[1]).shape[at.dim]);
    select_where(ir::mod(distance, at.step), 1);
    require(1, index);
  } else {
    for (size_t operand = 0; operand < node.operands.size(); ++operand) require(operand, index);
  }
}

// Keeps its own stack, since a stage can be as deep as the graph.
ir::Value BodyWriter::write(int root, Stage& stage) {
  std::vector<int> pending{root};
  while (!pending.empty()) {
    const int id = pending.back();
    const std::vector<int>& operands = instances_[id].operands;
    const auto missing = std::ranges::find_if(operands, [&](int operand) { return values_[operand] == ir::no_value; });
    if (missing != operands.end()) {
      pending.push_back(*missing);
      continue;
    }
    if (values_[id] == ir::no_value) values_[id] = write_one(instances_[id], stage);
    pending.pop_back();
  }
  return values_[root];
}

ir::Value BodyWriter::write(const std::vector<Condition>& conditions, Stage& stage) {
  ir::Value all = ir::no_value;
  for (const auto& [index, extent] : conditions) {
    const ir::Value one =
        append({.kind = Kind::inside, .dtype = boolean, .offset = resolve(index), .extent = extent}, stage);
    all = all == ir::no_value
              ? one
              : append({.kind = Kind::apply, .dtype = boolean, .op = Op::bit_and, .operands = {all, one}}, stage);
  }
  return all;
}

ir::Value BodyWriter::append(ir::Statement statement, Stage& stage) {
  statement.result = static_cast<ir::Value>(stage.body.size());
  return stage.body.emplace_back(std::move(statement)).result;
}

Expr BodyWriter::resolve(const Expr& expr) const {
  if (!expr.contains(ir::AtomKind::loaded)) return expr;
  return ir::substitute(expr, [&](const ir::Atom& atom) {
    return atom.kind == ir::AtomKind::loaded ? std::optional(Expr::loaded(values_[atom.id])) : std::nullopt;
  });
}

ir::Value BodyWriter::write_one(const Instance& instance, Stage& stage) {
  const ir::Node& node = graph_[instance.node];
  const DType dtype = node.type.dtype;
  if (instance.array >= 0) {
    Read& read = stage.reads.emplace_back(Read{instance.array, {}});
    for (const Expr& coordinate : instance.index) read.index.push_back(resolve(coordinate));
    const int position = static_cast<int>(stage.reads.size()) - 1;
    return append(
        {.kind = Kind::load, .dtype = dtype, .buffer = position, .predicate = write(instance.conditions, stage)},
        stage);
  }

  std::vector<ir::Value> operands;
  operands.reserve(instance.operands.size());
  for (const int operand : instance.operands) operands.push_back(values_[operand]);
  if (category(node.op) == ir::Category::view) return operands[0];
  auto constant = [&](ir::Scalar value) {
    return append({.kind = Kind::constant, .dtype = dtype, .value = value}, stage);
  };
  if (node.op == Op::full) return constant(node.attributes.value);
  if (node.op == Op::size) return append({.kind = Kind::index, .dtype = dtype, .offset = node.attributes.size}, stage);

  stage.inlined.push_back(instance.node);
  if (node.op == Op::iota)
    return append({.kind = Kind::index, .dtype = dtype, .offset = resolve(instance.index[0])}, stage);
  if (ir::is_elementwise(node.op))
    return append({.kind = Kind::apply, .dtype = dtype, .op = node.op, .operands = operands}, stage);

  const ir::Value taken = write(instance.selector, stage);
  if (taken == ir::no_value) return operands[1];
  const ir::Value otherwise = node.op == Op::update ? operands[0] : constant(ir::Scalar().to(dtype));
  return append({.kind = Kind::apply, .dtype = dtype, .op = Op::select, .operands = {taken, operands[1], otherwise}},
                stage);
}

}  // namespace braze::fusion
