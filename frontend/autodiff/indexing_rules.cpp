#include "braze/ops.hpp"
#include "frontend/autodiff/rules.hpp"
#include "frontend/ops/common/positions.hpp"

namespace braze::frontend {
namespace {

using ir::Combine;
using ir::Op;

Tensor through_broadcast(const Tensor& g, const Shape& shape) {
  std::vector<int> repeated;
  for (int d = 0; d < g.dim(); ++d) {
    if (!known_equal(shape[d], g.size(d))) repeated.push_back(d);
  }
  return repeated.empty() ? g : cast(reduce(Combine::add, to_compute_type(g), repeated, true), g.dtype());
}

Tensor through_diagonal(const Tensor& g) {
  const Tensor positions = iota(g.size(-1));
  return where(unsqueeze(positions, 1) == positions, unsqueeze(g, -1), 0);
}

}  // namespace

Tensor pull_through_indexing(const Pull& pull, size_t operand) {
  const auto& [node, in, y, g] = pull;
  const ir::Attributes& at = node.attributes;
  const Shape shape = in[operand].shape();
  switch (node.op) {
    case Op::reshape: return reshaped(g, shape);
    case Op::reinterpret: return reinterpreted(copy_of(g));
    case Op::broadcast: return through_broadcast(g, shape);
    case Op::permute: return movedim(g, dims_between(0, g.dim()), at.dims);
    case Op::slice: return among_zeros(g, at.dim, shape[at.dim], to_dim(at.start), at.step);
    case Op::window: return sum_windows(g, at.dim, shape[at.dim], 1, 1);
    case Op::diagonal: return through_diagonal(g);
    case Op::gather: return scatter_at(Combine::add, zeros_like(in[0]), at.dim, in[1], g);
    case Op::update:
      if (operand == 1) return run_of(g, at.dim, to_dim(at.start), shape[at.dim], at.step);
      return emit(Op::update, {g, zeros_like(in[1])}, g.dtype(), shape, at);
    default: support::internal_error(fmt::format("{} has no derivative", describe(node.op).name));
  }
}

}  // namespace braze::frontend
