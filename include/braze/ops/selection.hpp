// Results whose shape depends on values. Inside `jit` they are errors, which say what to use instead.
#pragma once
#include "braze/tensor.hpp"

#pragma GCC visibility push(default)
namespace braze {

/// A row of coordinates for each element that is not zero.
Tensor nonzero(const Tensor& x);
struct NonzeroStaticOptions {
  int64_t fill_value = -1;
};
/// The first `size` of those rows, filled up if there are fewer. This one works inside `jit`.
Tensor nonzero_static(const Tensor& x, const Dim& size, const NonzeroStaticOptions& options = {});

Tensor masked_select(const Tensor& x, const Tensor& mask);

/// The distinct elements, in rising order. Unlike PyTorch, it takes no dimension, and `unique_all` stands for
/// `return_inverse` and `return_counts`.
Tensor unique(const Tensor& x);
struct UniqueAll {
  Tensor values, inverse_indices, counts;
};
UniqueAll unique_all(const Tensor& x);

struct BincountOptions {
  std::optional<Tensor> weights{};
  int64_t minlength = 0;
};
Tensor bincount(const Tensor& x, const BincountOptions& options = {});

}  // namespace braze
#pragma GCC visibility pop
