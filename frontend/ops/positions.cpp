#include "frontend/ops/positions.hpp"

#include "braze/ops.hpp"

namespace braze::frontend {

using ir::Combine;
using ir::Op;

namespace {

/// The positions as one dimension, repeated along the others of `x`.
Tensor for_each_slice(const Tensor& x, int dim, const Tensor& positions) {
  return spread_to(along(positions, dim, x.dim()), spliced(x.shape(), dim, dim + 1, {positions.numel()}));
}

}  // namespace

Tensor gather_at(const Tensor& x, int dim, const Tensor& positions) {
  return emit(Op::gather, {x, positions}, x.dtype(), positions.shape(), {.dim = dim});
}

Tensor scatter_at(Combine how, const Tensor& x, int dim, const Tensor& positions, const Tensor& values) {
  const DType dtype = how == Combine::set ? x.dtype() : compute_type(x.dtype());
  if (dtype == boolean && how == Combine::add) how = Combine::max;
  if (dtype == boolean && how == Combine::mul) how = Combine::min;
  const Tensor source = spread_to(cast(cast(values, x.dtype()), dtype), positions.shape());
  return cast(emit(Op::scatter, {cast(x, dtype), positions, source}, dtype, x.shape(), {.combine = how, .dim = dim}),
              x.dtype());
}

Tensor take_slices(const Tensor& x, int dim, const Tensor& positions) {
  return reshape(gather_at(x, dim, for_each_slice(x, dim, positions)),
                 spliced(x.shape(), dim, dim + 1, positions.shape()));
}

Tensor put_slices(Combine how, const Tensor& x, int dim, const Tensor& positions, const Tensor& values) {
  const Tensor targets = for_each_slice(x, dim, positions);
  const Tensor spread = spread_to(values, spliced(x.shape(), dim, dim + 1, positions.shape()));
  return scatter_at(how, x, dim, targets, reshape(spread, targets.shape()));
}

Tensor wrap_positions(const Tensor& index, const Dim& size) {
  require_index(index);
  check_index(index, size, -size);
  const Tensor wide = index.to(i64);
  return where(wide < 0, wide + size, wide);
}

DType position_type(const Dim& count) { return count <= std::numeric_limits<int32_t>::max() ? i32 : i64; }

}  // namespace braze::frontend
