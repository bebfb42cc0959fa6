#include "braze/ops.hpp"
#include "frontend/autodiff/rules.hpp"
#include "frontend/ops/positions.hpp"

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

/// y[p] is the sum of x[i, j] over i + j = p, where i runs along `dim` and j along the next. It is views and a
/// reduction over the shorter of the two, so it fuses, and needs no scatter.
Tensor sum_antidiagonals(const Tensor& x, int dim) {
  if (known_equal(x.size(dim + 1), 1)) return drop(x, {dim + 1});
  if (show(x.size(dim)) < show(x.size(dim + 1))) return sum_antidiagonals(transpose(x, dim, dim + 1), dim);
  const Dim taps = x.size(dim + 1);
  const Dim length = x.size(dim) + taps - 1;
  const Tensor padded = reversed(among_zeros(x, dim, length + taps - 1, taps - 1), dim + 1);
  const Tensor pairs = movedim(windows_of(padded, dim, length, 1, taps), {dim + 1, dim + 2}, {-2, -1});
  const Tensor terms = emit(Op::diagonal, {pairs}, x.dtype(), part_of(pairs.shape(), 0, x.dim()));
  return cast(reduce(Combine::add, to_compute_type(terms), {static_cast<int>(x.dim()) - 1}, false), x.dtype());
}

}  // namespace

// Element a * stride + r of window i belongs at (i + a) * stride + r. So each r is a sum over antidiagonals, and
// windows that do not overlap need no sum at all.
Tensor sum_windows(const Tensor& windows, int dim, const Dim& length, int64_t stride, int64_t dilation) {
  const Shape shape = windows.shape();
  auto with_sizes = [&](const Shape& sizes) { return spliced(shape, dim, dim + 2, sizes); };
  if (shape[dim] == 0 || shape[dim + 1] == 0) return zeros(with_sizes({length}), {windows.dtype()});
  const Dim span = (shape[dim + 1] - 1) * dilation + 1;
  const Dim strides = (span + (stride - 1)) / stride;
  const Tensor filled = among_zeros(windows, dim + 1, strides * stride, 0, dilation);
  const Tensor sums = sum_antidiagonals(reshaped(filled, with_sizes({shape[dim], strides, stride})), dim);
  const Tensor line = reshaped(sums, with_sizes({sums.size(dim) * stride}));
  return among_zeros(run_of(line, dim, 0, (shape[dim] - 1) * stride + span), dim, length);
}

Tensor pull_through_indexing(const Step& step, size_t operand) {
  const auto& [node, in, y, g] = step;
  const ir::Attributes& at = node.attributes;
  const Shape shape = in[operand].shape();
  switch (node.op) {
    case Op::reshape: return reshaped(g, shape);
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
