#include "braze/ops/comparison.hpp"
#include "braze/ops/selection.hpp"
#include "braze/ops/view.hpp"
#include "frontend/ops/common/check_each.hpp"
#include "frontend/ops/common/views.hpp"
#include "frontend/vmap/batching.hpp"

namespace braze::frontend {
namespace {

using ir::Op;

Tensor add_node(ir::Node node, const Tensors& operands, const Shape& shape) {
  Trace& trace = *Trace::current();
  const bool has_result = ir::has_result(node.op);
  node.operands = values_of(operands);
  if (has_result) node.type.shape = to_exprs(shape);
  const ir::Value value = trace.graph().add(std::move(node));
  return has_result ? trace.wrap(value) : Tensor();
}

/// With one factor shared, the samples are further rows or columns of a single product.
Tensor batch_contraction(const Batch& batch, const ir::Node& node, const Batched& left, const Batched& right) {
  const ir::Attributes& at = node.attributes;
  const int64_t place = left.varies ? at.batch : left.tensor.dim() - at.summed;
  const Tensors factors{left.varies ? movedim(left.tensor, 0, at.batch) : left.tensor,
                        right.varies ? movedim(right.tensor, 0, at.batch + at.summed) : right.tensor};
  return movedim(add_node(node, factors, spliced(to_dims(node.type.shape), place, place, {batch.size})), place, 0);
}

/// From a shared table, the samples are further positions. Its gradient then needs no table for each.
Tensor batch_lookup(const Batch& batch, const ir::Node& node, const Tensor& table, const Tensor& index) {
  const int dim = node.attributes.dim;
  const Tensor beside = movedim(index, 0, dim);
  const Shape merged = spliced(beside.shape(), dim, dim + 2, {batch.size * beside.size(dim + 1)});
  return movedim(reshaped(add_node(node, {table, reshaped(beside, merged)}, merged), beside.shape()), dim, 0);
}

}  // namespace

Tensor where_samples(const Tensor& flags, const Tensor& a, const Tensor& b) {
  Shape column(std::vector<int64_t>(a.dim(), 1));
  column[0] = a.size(0);
  const Tensor spread = emit(Op::broadcast, {reshaped(flags, column)}, boolean, a.shape());
  return map(Op::select, {spread, a, spread_to(cast(b, a.dtype()), a.shape())});
}

Tensor batch_primitive(const Batch& batch, ir::Node node, const BatchedList& operands) {
  if (node.op == Op::composite) return batch.spread(operands[0]);
  if (node.op == Op::contract && operands[0].varies != operands[1].varies)
    return batch_contraction(batch, node, operands[0], operands[1]);
  if (node.op == Op::gather && !operands[0].varies)
    return batch_lookup(batch, node, operands[0].tensor, operands[1].tensor);

  Tensors spread;
  for (const Batched& operand : operands) spread.push_back(batch.spread(operand));
  ir::Attributes& at = node.attributes;
  if (is_check_each(node)) {
    spread[0] = failing_positions(spread[0] < 0);
    if (at.message.find("{}") == std::string::npos) at.message += ", in sample {}";
  }
  if (ir::is_check(node.op) && batch.is_active.defined())
    spread[0] = where_samples(batch.is_active, spread[0], node.op == Op::check ? Tensor(1) : Tensor(to_dim(at.start)));
  if ((describe(node.op).attributes & ir::has_dim) != 0) ++at.dim;
  if (node.op == Op::contract) ++at.batch;
  for (int& dim : at.dims) ++dim;
  if (node.op == Op::permute) at.dims.insert(at.dims.begin(), 0);
  const Shape shape = spliced(to_dims(node.type.shape), 0, 0, {batch.size});
  return add_node(std::move(node), spread, shape);
}

}  // namespace braze::frontend
