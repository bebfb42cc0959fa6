// Operators that rearrange elements. A view shares storage with its input. Negative dimensions count from the end.
#pragma once
#include <optional>

#include "braze/tensor.hpp"

#pragma GCC visibility push(default)
namespace braze {

/// A view where the strides allow one, and else a copy. One size may be -1.
Tensor reshape(const Tensor& x, const Shape& shape);
Tensor flatten(const Tensor& x, int64_t start_dim = 0, int64_t end_dim = -1);

/// These are always views.
Tensor permute(const Tensor& x, const Dims& dims);
Tensor transpose(const Tensor& x, int64_t dim0, int64_t dim1);
Tensor unsqueeze(const Tensor& x, int64_t dim);
/// Drops those of `dims` whose size is 1.
Tensor squeeze(const Tensor& x, const Dims& dims = all_dims);
/// Repeats dimensions of size 1, and adds new ones in front. A size of -1 keeps the dimension.
Tensor expand(const Tensor& x, const Shape& shape);
/// As `x[start:end:step]` along `dim` in Python: negative bounds count from the end, and bounds are clamped.
Tensor slice(const Tensor& x, int64_t dim, const std::optional<Dim>& start,
             const std::optional<Dim>& end = std::nullopt, int64_t step = 1);
Tensor select(const Tensor& x, int64_t dim, const Dim& index);

/// These are always copies.
Tensor flip(const Tensor& x, const Dims& dims);
Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);

}  // namespace braze
#pragma GCC visibility pop
