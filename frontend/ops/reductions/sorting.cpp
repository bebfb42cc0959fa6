#include <algorithm>
#include <bit>

#include "braze/ops.hpp"
#include "frontend/ops/common/positions.hpp"
#include "frontend/tracing/own_derivative.hpp"

namespace braze {

using namespace frontend;

namespace {

/// The first `count` elements along `dim` in sorted order.
ValuesAndIndices first_sorted(const Tensor& x, int dim, const Dim& count, bool descending) {
  if (x.dim() == 0) return {copy_of(x), zeros({}, {i64})};
  const Tensor rows = movedim(to_compute_type(x), dim, -1);
  Shape shape = rows.shape();
  shape.back() = count;
  const Tensor order = emit(ir::Op::argsort, {rows}, i64, shape, {.descending = descending});
  const Tensor positions = dim == x.dim() - 1 ? order : copy_of(movedim(order, -1, dim));
  // Keys with no derivative come with the order, and need no gather.
  if (is_floating_point(x.dtype()) || dim != x.dim() - 1) return {gather_at(x, dim, positions), positions};
  return {emit(ir::Op::argsort, {rows}, x.dtype(), shape, {.position = 1, .descending = descending}), positions};
}

Dim length_of(const Tensor& x, int dim) { return with_a_dimension(x).size(dim); }

/// The element that sorting would put at `position`, with the dimension kept.
ValuesAndIndices at_rank(const Tensor& x, int dim, const Dim& position) {
  auto [values, indices] = first_sorted(x, dim, position + 1, false);
  if (x.dim() == 0) return {values, indices};
  return {copy_of(run_of(values, dim, position, 1)), copy_of(run_of(indices, dim, position, 1))};
}

ValuesAndIndices keep_or_drop(const ValuesAndIndices& kept, int dim, const ReduceOptions& options) {
  if (options.keepdim || kept.values.dim() == 0) return kept;
  return {drop(kept.values, {dim}), drop(kept.indices, {dim})};
}

/// Enough halvings for a list of this length. Short symbolic lists share one count, and so one trace.
int halvings_for(const Dim& length) {
  constexpr int fewest_if_symbolic = 8;
  constexpr int most = 62;
  const auto needed = static_cast<int>(std::bit_width(static_cast<uint64_t>(show(length))));
  const int count = std::clamp(needed, to_expr(length).is_constant() ? 0 : fewest_if_symbolic, most);
  return length < int64_t{1} << count ? count : most + 1;
}

}  // namespace

ValuesAndIndices sort(const Tensor& x, Dims::One dim, const SortOptions& options) {
  BRAZE_OPERATOR(sort, x, dim, options);
  const int axis = wrap_dim(dim, x.dim());
  return first_sorted(x, axis, length_of(x, axis), options.descending);
}

Tensor argsort(const Tensor& x, Dims::One dim, const SortOptions& options) {
  BRAZE_OPERATOR(argsort, x, dim, options);
  return sort(x, dim, options).indices;
}

ValuesAndIndices topk(const Tensor& x, const Dim& k, Dims::One dim, const TopkOptions& options) {
  BRAZE_OPERATOR(topk, x, k, dim, options);
  reject_boolean(x.dtype());
  const int axis = wrap_dim(dim, x.dim());
  if (k < 0 || k > length_of(x, axis))
    reject("k = {} is out of range for dimension {} of shape {}", show(k), axis, show(x.shape()));
  return first_sorted(x, axis, k, options.largest);
}

ValuesAndIndices kthvalue(const Tensor& x, const Dim& k, Dims::One dim, const ReduceOptions& options) {
  BRAZE_OPERATOR(kthvalue, x, k, dim, options);
  reject_boolean(x.dtype());
  const int axis = wrap_dim(dim, x.dim());
  if (k < 1 || k > length_of(x, axis))
    reject("k = {} is out of range for dimension {} of shape {}", show(k), axis, show(x.shape()));
  return keep_or_drop(at_rank(x, axis, k - 1), axis, options);
}

ValuesAndIndices median(const Tensor& x, Dims::One dim, const ReduceOptions& options) {
  BRAZE_OPERATOR(median, x, dim, options);
  reject_boolean(x.dtype());
  const int axis = wrap_dim(dim, x.dim());
  const ValuesAndIndices largest = max(x, axis, {.keepdim = true});
  const ValuesAndIndices middle = at_rank(x, axis, (length_of(x, axis) - 1) / 2);
  const Tensor has_nan = isnan(largest.values);
  return keep_or_drop({where(has_nan, largest.values, middle.values), where(has_nan, largest.indices, middle.indices)},
                      axis, options);
}

Tensor median(const Tensor& x) {
  BRAZE_OPERATOR(median, x);
  if (x.numel() == 0) return Tensor(not_a_number).to(x.dtype());
  return with_derivative(median(flatten(x), 0).values, {x}, [](const Tensor& g, const Tensors& in, const Tensor& y) {
    const Tensor is_median = (in[0] == y) | isnan(in[0]);  // equal elements share the gradient
    return Tensors{where(is_median, g / sum(is_median), 0)};
  });
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, const SearchOptions& options) {
  BRAZE_OPERATOR(searchsorted, sorted, values, options);
  require_rank(sorted, "sorted tensor", 1);
  const int last = static_cast<int>(sorted.dim()) - 1;
  if (last > 0 &&
      (values.dim() != sorted.dim() || part_of(values.shape(), 0, last) != part_of(sorted.shape(), 0, last))) {
    reject("the shapes {} and {} must be equal but for their last sizes", show(sorted.shape()), show(values.shape()));
  }
  const DType dtype = result_type({sorted, values});
  reject_boolean(dtype);
  const Tensor list = cast(sorted, dtype);
  const Tensor wanted = cast(values, dtype);

  Tensor low = zeros(values.shape(), {position_type(sorted.size(last))});
  Tensor high = low + sorted.size(last);
  for (int remaining = halvings_for(sorted.size(last)); remaining > 0; --remaining) {
    const Tensor middle = low + ((high - low) >> 1);
    const Tensor probe = last == 0 ? take_slices(list, 0, middle) : gather_at(list, last, middle);
    const Tensor stays_below = (options.right ? probe > wanted : probe >= wanted) | (low == high);
    low = where(stays_below, low, middle + 1);
    high = where(stays_below, middle, high);
  }
  return cast(low, options.out_int32 ? i32 : i64);
}

Tensor bucketize(const Tensor& values, const Tensor& boundaries, const SearchOptions& options) {
  BRAZE_OPERATOR(bucketize, values, boundaries, options);
  require_rank(boundaries, "tensor of boundaries", 1, 1);
  return searchsorted(boundaries, values, options);
}

}  // namespace braze
