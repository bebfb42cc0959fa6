// Sorting and searching. NaN is the largest value.
#pragma once
#include "braze/ops/reduction.hpp"

#pragma GCC visibility push(default)
namespace braze {

struct SortOptions {
  bool descending = false;
  bool stable = true;  ///< has no effect
};
/// Unlike PyTorch, equal elements always keep their order, here and in `topk`, `kthvalue` and `median`.
ValuesAndIndices sort(const Tensor& x, Dims::One dim = -1, const SortOptions& options = {});
Tensor argsort(const Tensor& x, Dims::One dim = -1, const SortOptions& options = {});

struct TopkOptions {
  bool largest = true;
  bool sorted = true;  ///< has no effect
};
ValuesAndIndices topk(const Tensor& x, const Dim& k, Dims::One dim = -1, const TopkOptions& options = {});
/// The smallest is number 1.
ValuesAndIndices kthvalue(const Tensor& x, const Dim& k, Dims::One dim = -1, const ReduceOptions& options = {});
/// The lower of two middle elements, or NaN if there is one.
Tensor median(const Tensor& x);
ValuesAndIndices median(const Tensor& x, Dims::One dim, const ReduceOptions& options = {});

struct SearchOptions {
  bool out_int32 = false;
  bool right = false;  ///< after equal elements, and not before them
};
/// Where each value belongs along the last dimension of `sorted`: one list for all, or one for each row of `values`.
/// Unlike PyTorch, it takes no `sorter`.
Tensor searchsorted(const Tensor& sorted, const Tensor& values, const SearchOptions& options = {});
Tensor bucketize(const Tensor& values, const Tensor& boundaries, const SearchOptions& options = {});

}  // namespace braze
#pragma GCC visibility pop
