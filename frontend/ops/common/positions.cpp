#include "frontend/ops/common/positions.hpp"

#include "braze/ops.hpp"
#include "frontend/tracing/own_derivative.hpp"

namespace braze::frontend {

using ir::Combine;
using ir::Op;

namespace {

/// The place of each element, counted over those dimensions in row-major order.
Tensor places_along(const Tensor& x, const std::vector<int>& dims) {
  Shape shape(std::vector<int64_t>(x.dim(), 1));
  for (const int d : dims) shape[d] = x.size(d);
  const Dim count = product(shape);
  return reshape(iota(count, position_type(count)), shape);
}

/// The positions as one dimension, repeated along the others of `x`.
Tensor for_each_slice(const Tensor& x, int dim, const Tensor& positions) {
  return spread_to(along(positions, dim, x.dim()), spliced(x.shape(), dim, dim + 1, {positions.numel()}));
}

}  // namespace

Tensor gather_at(const Tensor& x, int dim, const Tensor& positions) {
  return emit(Op::gather, {x, positions}, x.dtype(), positions.shape(), {.dim = dim});
}

Tensor scatter_at(Combine how, const Tensor& x, int dim, const Tensor& positions, const Tensor& values) {
  const DType dtype = how == Combine::set ? x.dtype() : combining_type(how, x.dtype());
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

Tensor first_extreme(Combine how, const Tensor& x, const std::vector<int>& dims) {
  return with_derivative(reduce(how, x, dims, true), {x}, [dims](const Tensor& g, const Tensors& in, const Tensor& y) {
    return Tensors{where(places_along(in[0], dims) == place_of_first(y, in[0], dims), g, 0)};
  });
}

// The extreme, then the least place that holds it. Both are loops of one kernel.
Tensor place_of_first(const Tensor& extremes, const Tensor& x, const std::vector<int>& dims) {
  const Tensor is_extreme = is_floating_point(x.dtype()) ? (x == extremes) | isnan(x) : x == extremes;
  const Tensor places = places_along(x, dims);
  return reduce(Combine::min, where(is_extreme, places, places.numel() - 1), dims, true);
}

Tensor wrap_positions(const Tensor& index, const Dim& size) {
  require_index(index);
  check_index(index, size, -size);
  const Tensor wide = index.to(i64);
  return where(wide < 0, wide + size, wide);
}

DType position_type(const Dim& count) { return count <= std::numeric_limits<int32_t>::max() ? i32 : i64; }

}  // namespace braze::frontend
