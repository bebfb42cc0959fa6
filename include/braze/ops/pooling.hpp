// Pooling. The input is [batch, channels, ...] or [channels, ...].
#pragma once
#include "braze/ops/reduction.hpp"

#pragma GCC visibility push(default)
namespace braze {

struct MaxPoolOptions {
  detail::ByName by_name{};
  Extents stride{};  ///< the kernel's size if not given
  Extents padding = 0;
  Extents dilation = 1;
  bool ceil_mode = false;
};
Tensor max_pool1d(const Tensor& x, const Extents& kernel_size, const MaxPoolOptions& options = {});
Tensor max_pool2d(const Tensor& x, const Extents& kernel_size, const MaxPoolOptions& options = {});
Tensor max_pool3d(const Tensor& x, const Extents& kernel_size, const MaxPoolOptions& options = {});
/// An index counts through the pooled dimensions of `x` in row-major order.
ValuesAndIndices max_pool1d_with_indices(const Tensor& x, const Extents& kernel_size,
                                         const MaxPoolOptions& options = {});
ValuesAndIndices max_pool2d_with_indices(const Tensor& x, const Extents& kernel_size,
                                         const MaxPoolOptions& options = {});
ValuesAndIndices max_pool3d_with_indices(const Tensor& x, const Extents& kernel_size,
                                         const MaxPoolOptions& options = {});

struct AvgPoolOptions {
  detail::ByName by_name{};
  Extents stride{};  ///< the kernel's size if not given
  Extents padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<int64_t> divisor_override{};
};
Tensor avg_pool1d(const Tensor& x, const Extents& kernel_size, const AvgPoolOptions& options = {});
Tensor avg_pool2d(const Tensor& x, const Extents& kernel_size, const AvgPoolOptions& options = {});
Tensor avg_pool3d(const Tensor& x, const Extents& kernel_size, const AvgPoolOptions& options = {});

Tensor adaptive_avg_pool1d(const Tensor& x, const Extents& output_size);
Tensor adaptive_avg_pool2d(const Tensor& x, const Extents& output_size);
Tensor adaptive_avg_pool3d(const Tensor& x, const Extents& output_size);
Tensor adaptive_max_pool1d(const Tensor& x, const Extents& output_size);
Tensor adaptive_max_pool2d(const Tensor& x, const Extents& output_size);
Tensor adaptive_max_pool3d(const Tensor& x, const Extents& output_size);

}  // namespace braze
#pragma GCC visibility pop
