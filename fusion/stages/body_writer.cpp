#include "fusion/stages/body_writer.hpp"

#include <algorithm>

namespace braze::fusion {
namespace {

using ir::Expr;
using ir::Op;
using Kind = ir::Statement::Kind;

ir::Value append(ir::Statement statement, Stage& stage) {
  statement.result = static_cast<ir::Value>(stage.body.size());
  return stage.body.emplace_back(std::move(statement)).result;
}

/// Zero unless the load picks one of a few words by a value that was computed.
Expr length_of_table(const Instance& load, DType dtype) {
  if (load.conditions.size() != 1 || load.index.empty() || itemsize(dtype) != 4) return 0;
  const auto& [index, extent] = load.conditions.front();
  auto is_computed = [](const Expr& coordinate) { return coordinate.contains(ir::AtomKind::loaded); };
  const bool is_lookup = index == load.index.back() && index.as_atom() != nullptr && index.as_atom()->is_leaf() &&
                         is_computed(index) && std::ranges::count_if(load.index, is_computed) == 1;
  return is_lookup && extent.is_constant() && extent.constant() <= ir::longest_table ? extent : 0;
}

/// A sum starts from +0, so it is never -0. This is for the sums whose first term meets no accumulator.
ir::Value add_to_zero(DType dtype, ir::Combine combine, Stage& stage) {
  if (combine != ir::Combine::add || !is_floating_point(dtype)) return stage.value;
  const ir::Value zero = append({.kind = Kind::constant, .dtype = dtype, .value = ir::Scalar().to(dtype)}, stage);
  return append({.kind = Kind::apply, .dtype = dtype, .op = Op::add, .operands = {stage.value, zero}}, stage);
}

/// A running f32 sum is kept in f64, or its error would grow with the length.
ir::Value write_scan(const ir::Node& scan, Stage& stage) {
  const DType dtype = scan.type.dtype;
  const ir::Combine combine = scan.attributes.combine;
  const DType wide = dtype == f32 && combine == ir::Combine::add ? f64 : dtype;
  auto cast = [&](ir::Value value, DType to) {
    return wide == dtype ? value
                         : append({.kind = Kind::apply, .dtype = to, .op = Op::cast, .operands = {value}}, stage);
  };
  return cast(append({.kind = Kind::running,
                      .dtype = wide,
                      .operands = {cast(add_to_zero(dtype, combine, stage), wide)},
                      .offset = stage.destination[scan.attributes.dim],
                      .combine = combine},
                     stage),
              dtype);
}

}  // namespace

void write_deferred_scatter(Stage& stage, const ir::Node& scatter, DType index_dtype) {
  const int dim = scatter.attributes.dim;
  stage.value = append({.kind = Kind::load, .dtype = scatter.type.dtype, .buffer = 0}, stage);
  stage.destination[dim] = Expr::loaded(append({.kind = Kind::load, .dtype = index_dtype, .buffer = 1}, stage));
  stage.as<Scatter>().predicate = append(
      {.kind = Kind::inside, .dtype = boolean, .offset = stage.destination[dim], .extent = scatter.type.shape[dim]},
      stage);
}

void BodyWriter::write_stage(Stage& stage, const std::vector<int>& roots) {
  const ir::Node& node = graph_[stage.node];
  stage.value = write(roots[0], stage);
  if (stage.is<Check>()) {
    write_check(stage, roots[0]);
  } else if (stage.is<Scatter>() && node.op == Op::scatter) {
    stage.destination[node.attributes.dim] = Expr::loaded(write(roots[1], stage));
    stage.as<Scatter>().predicate = write({{Expr::loaded(roots[1]), node.type.shape[node.attributes.dim]}}, stage);
  } else if (stage.is<Attention>()) {
    stage.as<Attention>().weighted = write(roots[1], stage);
    if (node.op == Op::attention) stage.as<Attention>().gate = write(roots[2], stage);
    if (node.attributes.block > 0) stage.as<Attention>().state = write(roots.back(), stage);
  } else if (stage.is<Reduce, Matmul>() && ir::is_contraction(node.op)) {
    stage.value = append({.kind = Kind::apply,
                          .dtype = node.type.dtype,
                          .op = Op::mul,
                          .operands = {stage.value, write(roots[1], stage)}},
                         stage);
  } else if (std::ranges::any_of(stage.axes, &StageAxis::is_serial)) {
    stage.value = write_scan(node, stage);
  }
  if (stage.is<Reduce, Matmul>() && std::ranges::none_of(stage.axes, &StageAxis::is_reduced))
    stage.value = add_to_zero(node.type.dtype, stage.combine(), stage);
}

void BodyWriter::write_check(Stage& stage, int root) {
  const ir::Node& node = graph_[stage.node];
  const ir::Attributes& at = node.attributes;
  ir::Value passes = ir::no_value;
  if (node.op == Op::check_index) {
    passes = write({{Expr::loaded(root) - at.start, at.size - at.start}}, stage);
  } else {
    const DType dtype = graph_.type(node.operands[0]).dtype;
    const ir::Value zero = append({.kind = Kind::constant, .dtype = dtype, .value = ir::Scalar().to(dtype)}, stage);
    passes = append({.kind = Kind::apply, .dtype = boolean, .op = Op::ne, .operands = {stage.value, zero}}, stage);
  }
  stage.body.push_back({.kind = Kind::check, .operands = {passes, stage.value}});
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
    return append({.kind = Kind::load,
                   .dtype = dtype,
                   .buffer = position,
                   .extent = length_of_table(instance, dtype),
                   .predicate = write(instance.conditions, stage)},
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
  if (node.op == Op::scores) {
    const ir::Value product = append({.kind = Kind::apply, .dtype = dtype, .op = Op::mul, .operands = operands}, stage);
    return stage.as<Attention>().scores.emplace_back(Attention::Score{product, instance.depth_axis}).product;
  }
  if (ir::is_elementwise(node.op))
    return append({.kind = Kind::apply, .dtype = dtype, .op = node.op, .operands = operands}, stage);

  const ir::Value taken = write(instance.selector, stage);
  if (taken == ir::no_value) return operands.back();
  const ir::Value otherwise = node.op == Op::update ? operands[0] : constant(ir::Scalar().to(dtype));
  return append({.kind = Kind::apply, .dtype = dtype, .op = Op::select, .operands = {taken, operands[1], otherwise}},
                stage);
}

}  // namespace braze::fusion
