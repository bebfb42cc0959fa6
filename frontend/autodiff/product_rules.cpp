// `scores` and `mix` are each other's derivatives, so the backward pass of attention stores no weights.
#include "braze/ops.hpp"
#include "frontend/autodiff/rules.hpp"
#include "frontend/ops/common/views.hpp"

namespace braze::frontend {
namespace {

using ir::Op;

Tensor flipped(const Tensor& matrices) { return transpose(matrices, -1, -2); }

/// A masked pair has a cotangent of zero, which would not clear a NaN or an infinity. One that a query does see has
/// reached the cotangents by way of the result.
Tensor finite_part(const Tensor& x) { return where(isfinite(x), x, 0); }

Sparsity sparsity_of(const Pull& pull) {
  const ir::Attributes& at = pull.node.attributes;
  return {at.triangle, at.block, at.block > 0 ? pull.operands.back() : Tensor()};
}

/// Swaps the dimensions [first, middle) with those after them.
Tensor rotated(const Tensor& x, int first, int middle) {
  return movedim(x, dims_between(middle, x.dim()), dims_between(first, first + x.dim() - middle));
}

Tensor through_contract(const Pull& pull, size_t operand) {
  const auto& [node, in, y, g] = pull;
  const auto [batch, summed] = ir::batch_and_summed(node);
  const int rows = static_cast<int>(in[0].dim()) - batch - summed;
  const int columns = static_cast<int>(in[1].dim()) - batch - summed;
  if (operand == 0) return contract(g, rotated(in[1], batch, batch + summed), batch, columns);
  return contract(rotated(in[0], batch, batch + rows), g, batch, rows);
}

/// The weights come again from the logits and the two statistics of their row. The shift counts as a constant, which is
/// right for all that does not depend on it.
Tensor through_attention(const Pull& pull, size_t operand) {
  const auto& [node, in, y, g] = pull;
  const int last = node.type.rank() - 1;
  const Sparsity pairs = sparsity_of(pull);
  const Dim features = in[1].size(-1);
  const Tensor of_mixed = run_of(g, last, 0, features);
  const Tensor total = run_of(y, last, features + 1, 1);
  const Tensor weights = exp(in[0] - detach(run_of(y, last, features, 1))) * reciprocal(where(total == 0, 1, total));
  if (operand == 1) return multiply_matrices(Op::mix, flipped(weights * in[2]), of_mixed, pairs.transposed());
  const Tensor of_weights = multiply_matrices(Op::scores, of_mixed, flipped(finite_part(in[1])), pairs);
  if (operand == 2) return weights * of_weights;
  const Tensor average = reduce(ir::Combine::add, of_mixed * run_of(y, last, 0, features), {last}, true);
  return weights * (of_weights * in[2] - (average - run_of(g, last, features + 1, 1) * total));
}

}  // namespace

Tensor pull_through_product(const Pull& pull, size_t operand) {
  const auto& [node, in, y, g] = pull;
  const Sparsity pairs = sparsity_of(pull);
  switch (node.op) {
    case Op::contract: return through_contract(pull, operand);
    case Op::scores:
      return operand == 0 ? multiply_matrices(Op::mix, g, flipped(finite_part(in[1])), pairs)
                          : flipped(multiply_matrices(Op::mix, flipped(g), finite_part(in[0]), pairs.transposed()));
    case Op::mix:
      return operand == 0 ? multiply_matrices(Op::scores, g, flipped(in[1]), pairs)
                          : multiply_matrices(Op::mix, flipped(in[0]), g, pairs.transposed());
    default: return through_attention(pull, operand);
  }
}

}  // namespace braze::frontend
