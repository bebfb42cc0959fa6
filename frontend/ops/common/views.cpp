#include "frontend/ops/common/views.hpp"

#include <algorithm>
#include <numeric>

#include "braze/ops.hpp"
#include "frontend/tracing/own_derivative.hpp"

namespace braze::frontend {

using ir::Combine;
using ir::Op;

namespace {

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

Tensor run_of(const Tensor& x, int dim, const Dim& start, const Dim& count, int64_t step) {
  Layout layout = layout_of(x);
  layout.offset += start * layout.strides[dim];
  layout.sizes[dim] = count;
  layout.strides[dim] *= step;
  return view(x, Op::slice, std::move(layout), {.dim = dim, .start = to_expr(start), .step = step});
}

Tensor windows_of(const Tensor& x, int dim, const Dim& count, int64_t stride, const Dim& size, int64_t dilation) {
  auto span_of = [](const Dim& items, int64_t step) { return to_dim(ir::max(to_expr((items - 1) * step + 1), 0)); };
  Layout layout = layout_of(x);
  layout.sizes = spliced(layout.sizes, dim, dim + 1, {span_of(count, stride), span_of(size, dilation)});
  layout.strides = spliced(layout.strides, dim, dim, {layout.strides[dim]});
  const Tensor every_window = view(x, Op::window, std::move(layout), {.dim = dim});
  Tensor windows = run_of(run_of(every_window, dim, 0, count, stride), dim + 1, 0, size, dilation);
  // Step by step, the derivative would also sum all the windows that the strides skip.
  set_derivative_of_view(windows, x, [=](const Tensor& g, const Tensors& in, const Tensor&) {
    return Tensors{sum_windows(g, dim, in[0].size(dim), stride, dilation)};
  });
  return windows;
}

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

Tensor drop(const Tensor& x, std::vector<int> dims) {
  Layout layout = layout_of(x);
  std::ranges::sort(dims, std::greater());
  for (const int dim : dims) {
    layout.sizes.erase(layout.sizes.begin() + dim);
    layout.strides.erase(layout.strides.begin() + dim);
  }
  return view(x, Op::reshape, std::move(layout));
}

Tensor along(const Tensor& list, int64_t dim, int64_t rank) {
  if (rank == 0) return reshape(list, {});
  Shape shape(std::vector<int64_t>(rank, 1));
  shape[dim] = list.numel();
  return reshape(list, shape);
}

Tensor with_a_dimension(const Tensor& x) { return x.dim() == 0 ? unsqueeze(x, 0) : x; }

Tensor made_dense(const Tensor& x) {
  const Layout layout = layout_of(x);
  return std::ranges::equal(layout.strides, Layout::contiguous(layout.sizes).strides, known_equal) ? x : copy_of(x);
}

Tensor reshaped(const Tensor& x, const Shape& shape) { return emit(Op::reshape, {x}, x.dtype(), shape); }

Tensor reversed(const Tensor& x, int dim) { return run_of(x, dim, x.size(dim) - 1, x.size(dim), -1); }

Tensor among_zeros(const Tensor& piece, int dim, const Dim& size, const Dim& start, int64_t step) {
  if (step < 0) return among_zeros(reversed(piece, dim), dim, size, start + (piece.size(dim) - 1) * step, -step);
  const Shape shape = spliced(piece.shape(), dim, dim + 1, {size});
  const Tensor canvas = emit(Op::full, {}, piece.dtype(), shape, {.value = ir::Scalar().to(piece.dtype())});
  return emit(Op::update, {canvas, piece}, piece.dtype(), shape, {.dim = dim, .start = to_expr(start), .step = step});
}

Tensor surround(const Tensor& piece, int dim, const Dim& start, const Dim& size, const Tensor& filler) {
  Shape shape = piece.shape();
  shape[dim] = size;
  require_sizes(shape);
  return update(spread_to(cast(filler, piece.dtype()), shape), piece, dim, start);
}

Shape spliced(const Shape& shape, int64_t first, int64_t end, const Shape& sizes) {
  std::vector<Dim> result(shape.begin(), shape.begin() + first);
  result.insert(result.end(), sizes.begin(), sizes.end());
  result.insert(result.end(), shape.begin() + end, shape.end());
  return result;
}

Shape part_of(const Shape& shape, int64_t first, int64_t end) {
  return std::vector(shape.begin() + first, shape.begin() + end);
}

Dim elements_reached(const Shape& shape, std::span<const int64_t> strides) {
  if (product(shape) == 0) return 0;
  Dim reach = 1;
  for (int64_t d = 0; d < std::ssize(shape); ++d) reach += (shape[d] - 1) * strides[d];
  return reach;
}

std::vector<int> dims_between(int64_t first, int64_t end) {
  std::vector<int> dims(end - first);
  std::iota(dims.begin(), dims.end(), first);
  return dims;
}

}  // namespace braze::frontend
