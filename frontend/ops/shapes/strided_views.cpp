#include <algorithm>

#include "braze/ops.hpp"
#include "frontend/ops/common/views.hpp"
#include "frontend/tracing/doubtful_copies.hpp"

namespace braze {

using namespace frontend;

namespace {

/// The dimensions from the outermost in memory to the innermost.
template <class Strides>
std::vector<int> memory_order(const Strides& strides) {
  std::vector<int> order = dims_between(0, std::ssize(strides));
  std::ranges::stable_sort(order, std::greater(), [&](int dim) { return show(strides[dim]); });
  return order;
}

}  // namespace

Tensor diagonal(const Tensor& x, int64_t offset, int64_t dim1, int64_t dim2) {
  BRAZE_DIRECT_OPERATOR(diagonal, x, offset, dim1, dim2);
  require_rank(x, "tensor", 2);
  const Tensor matrices = movedim(x, {dim1, dim2}, {-2, -1});
  const int rows = static_cast<int>(x.dim()) - 2;
  const ir::Expr top = ir::min(to_expr(offset < 0 ? -Dim(offset) : 0), to_expr(matrices.size(-2)));
  const ir::Expr left = ir::min(std::max<int64_t>(offset, 0), to_expr(matrices.size(-1)));
  const Dim length = to_dim(ir::min(to_expr(matrices.size(-2)) - top, to_expr(matrices.size(-1)) - left));
  const Tensor square = run_of(run_of(matrices, rows, to_dim(top), length), rows + 1, to_dim(left), length);

  Layout layout = layout_of(square);
  layout.strides[-2] += layout.strides[-1];
  layout.strides.pop_back();
  layout.sizes.pop_back();
  return view(square, ir::Op::diagonal, std::move(layout));
}

Tensor unfold(const Tensor& x, int64_t dim, const Dim& size, int64_t step) {
  BRAZE_DIRECT_OPERATOR(unfold, x, dim, size, step);
  const int axis = wrap_dim(dim, x.dim());
  const Tensor source = with_a_dimension(x);
  if (step < 1 || size < 0 || size > source.size(axis)) {
    reject("dimension {} of shape {} has no windows of size {} at steps of {}", axis, show(x.shape()), show(size),
           step);
  }
  if (x.dim() == 0) return run_of(source, 0, 0, size);
  return movedim(windows_of(x, axis, (x.size(axis) - size) / step + 1, step, size), axis + 1, -1);
}

Tensor as_strided(const Tensor& x, const Shape& shape, const std::vector<int64_t>& strides, const Dim& offset) {
  BRAZE_DIRECT_OPERATOR(as_strided, x, shape, strides, offset);
  require_sizes(shape);
  require_strides(shape, strides);
  before_reading_strides(x);
  const Tensor in_order = permute(x, memory_order(layout_of(x).strides));
  if (!in_order.is_contiguous()) {
    reject("shape {} with strides {} has gaps or repeats. Pass the tensor that it is a view of.", show(x.shape()),
           show(layout_of(x).strides));
  }
  const Dim reach = elements_reached(shape, strides);
  if (offset < 0 || (reach > 0 && reach > x.numel() - offset)) {
    reject("shape {} with strides [{}] from element {} is out of bounds for {} elements", show(shape),
           support::join(strides), show(offset), show(x.numel()));
  }
  if (reach == 0) return view(run_of(flatten(in_order), 0, 0, 0), ir::Op::reshape, {shape, strides});

  // Each dimension is a window over what the ones after it reach.
  Tensor rest = run_of(flatten(in_order), 0, offset, reach);
  for (int d = 0; d < std::ssize(shape); ++d) {
    const Dim inner = rest.size(d) - (shape[d] - 1) * strides[d];
    rest = strides[d] == 0 ? spread_to(unsqueeze(rest, d), spliced(rest.shape(), d, d, {shape[d]}))
                           : windows_of(rest, d, shape[d], strides[d], inner);
  }
  return drop(rest, {static_cast<int>(shape.size())});
}

}  // namespace braze
