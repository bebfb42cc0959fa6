// Views for operators to build on. They check nothing, and count dimensions from the front.
#pragma once
#include "frontend/ops/common/operands.hpp"

namespace braze::frontend {

/// `count` elements along `dim`.
Tensor run_of(const Tensor& x, int dim, const Dim& start, const Dim& count, int64_t step = 1);
/// `dim` becomes two: `count` windows that start `stride` apart, each of `size` elements that lie `dilation` apart.
Tensor windows_of(const Tensor& x, int dim, const Dim& count, int64_t stride, const Dim& size, int64_t dilation = 1);
/// The transpose of `windows_of` on a dimension of that length: adds each window to where it came from.
Tensor sum_windows(const Tensor& windows, int dim, const Dim& length, int64_t stride, int64_t dilation);
/// Drops dimensions of size 1.
Tensor drop(const Tensor& x, std::vector<int> dims);
/// A list as dimension `dim` of `rank`, with the other sizes 1.
Tensor along(const Tensor& list, int64_t dim, int64_t rank);
/// Many operators treat a tensor with no dimensions as having one of size 1.
Tensor with_a_dimension(const Tensor& x);
/// As `contiguous`, for where it cannot show whether that was a copy. So it asks nothing about sizes.
Tensor made_dense(const Tensor& x);

/// Views that ask nothing about sizes or strides, and so add no guard.
Tensor reshaped(const Tensor& x, const Shape& shape);
Tensor reversed(const Tensor& x, int dim);
/// Zeros of that size along `dim`, but for `piece` at every `step`th place from `start`.
Tensor among_zeros(const Tensor& piece, int dim, const Dim& size, const Dim& start = 0, int64_t step = 1);

/// `piece` as a slice of a tensor that is `size` long, and has `filler` elsewhere.
Tensor surround(const Tensor& piece, int dim, const Dim& start, const Dim& size, const Tensor& filler);

/// `shape` with its dimensions [first, end) replaced.
Shape spliced(const Shape& shape, int64_t first, int64_t end, const Shape& sizes);
Shape part_of(const Shape& shape, int64_t first, int64_t end);
/// From the first element of such a layout to its last.
Dim elements_reached(const Shape& shape, std::span<const int64_t> strides);
/// The dimensions [first, end).
std::vector<int> dims_between(int64_t first, int64_t end);

}  // namespace braze::frontend
