// Operators that take positions from a tensor, of `i64` or `i32`. A position out of bounds is an error.
#pragma once
#include "braze/tensor.hpp"

#pragma GCC visibility push(default)
namespace braze {

/// For `dim` 0: `result[i][j] = x[index[i][j]][j]`.
Tensor gather(const Tensor& x, int64_t dim, const Tensor& index);
/// The slices of `x` along `dim` that a list of positions names.
Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index);

/// A copy of `x` with, for `dim` 0, `result[index[i][j]][j] = source[i][j]`. The last of several duplicates wins.
/// `source` may be a number.
Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);
/// The same with `+=`.
Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);

/// `i64`, with a last dimension for the classes. -1 takes their number from the largest label, outside `jit` only.
Tensor one_hot(const Tensor& labels, const Dim& num_classes = -1);

}  // namespace braze
#pragma GCC visibility pop
