#include "frontend/ops/networks/pooling.hpp"
#include "braze/ops.hpp"
#include "frontend/ops/common/positions.hpp"
#include "frontend/ops/networks/windows.hpp"
#include "frontend/tracing/composite.hpp"
#include "frontend/tracing/own_derivative.hpp"

namespace braze {

using namespace frontend;
using ir::Combine;

namespace {

/// Returns the first of the pooled dimensions.
int require_images(const Tensor& x, int rank) {
  require_rank(x, "input", rank + 1, rank + 2);
  reject_boolean(x.dtype());
  return static_cast<int>(x.dim()) - rank;
}

std::vector<Window> pool_windows(int rank, const Extents& kernel_size, const MaxPoolOptions& options) {
  const Extents& stride = options.stride.listed.empty() ? kernel_size : options.stride;
  std::vector<Window> windows = make_windows(sizes_per_dimension(kernel_size, "the kernel size", rank, 1), stride,
                                             options.padding, options.dilation);
  for (Window& window : windows) {
    if (window.before * 2 > window.size)
      reject("the padding {} is more than half the kernel size {}", show(window.before), show(window.size));
    window.rounds_up = options.ceil_mode;
  }
  return windows;
}

Tensor lowest(const Tensor& like) { return scalar(ir::identity(Combine::max, like.dtype()), true); }

struct MaxPool {
  std::vector<Window> windows;
  std::vector<int> within;  // the dimensions of one window in `patches`
  Tensor patches, largest;  // the second has those dimensions too

  MaxPool(int rank, const Tensor& x, const Extents& kernel_size, const MaxPoolOptions& options)
      : windows(pool_windows(rank, kernel_size, options)), within(dims_between(require_images(x, rank), x.dim())) {
    const Tensor wide = to_compute_type(x);
    patches = slide(wide, windows, lowest(wide));
    largest = first_extreme(Combine::max, patches, within);
  }

  Tensor values(DType dtype) const { return cast(drop(largest, within), dtype); }
};

Tensor max_pool(int rank, const Tensor& x, const Extents& kernel_size, const MaxPoolOptions& options) {
  const MaxPool pool(rank, x, kernel_size, options);
  return composite("max_pool", pool.values(x.dtype()), {x}, options_of(pool.windows, {options.ceil_mode ? 1 : 0}));
}

/// As in PyTorch, the index is that of the first largest element, or of the last NaN.
ValuesAndIndices max_pool_with_indices(int rank, const Tensor& x, const Extents& kernel_size,
                                       const MaxPoolOptions& options) {
  const MaxPool pool(rank, x, kernel_size, options);
  const Shape image = part_of(x.shape(), x.dim() - rank, x.dim());
  const Dim area = product(image);
  const Tensor positions = slide(reshape(iota(area, position_type(area)), image), pool.windows, area);
  const Tensor claims = where(isnan(pool.patches), ~positions, where(pool.patches == pool.largest, positions, area));
  const Tensor first = reduce(Combine::min, claims, pool.within, false);
  return {pool.values(x.dtype()), cast(where(first < 0, ~first, first), i64)};
}

/// How many elements each window averages along one dimension.
Tensor lengths_of(const Window& window, const Dim& size, bool counts_padding) {
  const Tensor start = iota(window.count_in(size)) * window.stride - window.before;
  const Tensor end = start + window.size;
  return counts_padding ? clamp_max(end, size + window.after) - start : clamp_max(end, size) - clamp_min(start, 0);
}

Tensor avg_pool(int rank, const Tensor& x, const Extents& kernel_size, const AvgPoolOptions& options) {
  const int first = require_images(x, rank);
  if (x.dtype() != i64) require_floating_point(x);
  if (options.divisor_override == 0) reject("divisor_override must not be zero");
  const std::vector<Window> windows = pool_windows(
      rank, kernel_size, {.stride = options.stride, .padding = options.padding, .ceil_mode = options.ceil_mode});
  const Tensor sums = reduce(Combine::add, slide(to_compute_type(x), windows, 0), dims_between(first, x.dim()), false);
  Tensor divisor = options.divisor_override.value_or(1);
  for (int d = 0; d < rank && !options.divisor_override; ++d) {
    const bool are_whole = !options.ceil_mode && (options.count_include_pad || windows[d].before == 0);
    divisor =
        divisor * (are_whole ? windows[d].size
                             : along(lengths_of(windows[d], x.size(first + d), options.count_include_pad), d, rank));
  }
  Tensor result = cast(div(sums, divisor, {x.dtype() == i64 ? RoundingMode::trunc : RoundingMode::none}), x.dtype());
  if (options.divisor_override) return result;
  return composite("avg_pool", result, {x},
                   options_of(windows, {options.ceil_mode ? 1 : 0, options.count_include_pad ? 1 : 0}));
}

Tensor pool_along(Combine how, const Tensor& x, int dim) {
  return how == Combine::add ? reduce(how, x, {dim}, false) : drop(first_extreme(how, x, {dim}), {dim});
}

/// Window i reaches from floor(i * size / count) to ceil((i + 1) * size / count).
Tensor pool_to_count(Combine how, const Tensor& x, int dim, const Dim& count) {
  const Dim size = x.size(dim);
  if (count == 0) return copy_of(run_of(x, dim, 0, 0));
  // The other way is right for any size, so only this one needs a guard.
  if (show(size) % show(count) == 0 && takes_shortcut_on(to_dim(ir::mod(to_expr(size), to_expr(count)))) &&
      size % count == 0) {
    const Tensor reduced = pool_along(how, unflatten(x, dim, {count, size / count}), dim + 1);
    return how == Combine::add ? reduced / (size / count) : reduced;
  }
  const Tensor start = floor_divide(iota(count) * size, count);
  const Tensor length = floor_divide((iota(count) + 1) * size + (count - 1), count) - start;
  const Tensor steps = iota(size / count + 2);
  const Shape trailing(std::vector<int64_t>(x.dim() - dim - 1, 1));
  const Tensor is_inside = steps < unsqueeze(length, 1);
  const Tensor members = where(reshape(is_inside, spliced(trailing, 0, 0, is_inside.shape())),
                               take_slices(x, dim, unsqueeze(start, 1) + steps), scalar(ir::identity(how, x.dtype())));
  const Tensor reduced = pool_along(how, members, dim + 1);
  return how == Combine::add ? reduced / along(length, dim, x.dim()) : reduced;
}

Tensor adaptive_pool(Combine how, int rank, const Tensor& x, const Extents& output_size) {
  require_images(x, rank);
  const Shape sizes = sizes_per_dimension(output_size, "the output size", rank, 0);
  const Tensor result = pool_to_sizes(how, x, sizes);
  const bool is_global = how == Combine::add && x.dim() == rank + 2 && known_equal(product(sizes), 1);
  return is_global ? composite("global_avg_pool", result, {x}) : result;
}

}  // namespace

Tensor frontend::pool_to_sizes(Combine how, const Tensor& x, const Shape& sizes) {
  require_floating_point(x);
  Tensor result = to_compute_type(x);
  for (int64_t d = -1; d >= -std::ssize(sizes); --d) {
    if (x.size(d) < 1) reject("the input of shape {} has no positions", show(x.shape()));
    result = pool_to_count(how, result, static_cast<int>(x.dim() + d), sizes[d]);
  }
  return cast(result, x.dtype());
}

Tensor max_pool1d(const Tensor& x, const Extents& kernel_size, const MaxPoolOptions& options) {
  BRAZE_OPERATOR(max_pool1d, x, kernel_size, options);
  return max_pool(1, x, kernel_size, options);
}

Tensor max_pool2d(const Tensor& x, const Extents& kernel_size, const MaxPoolOptions& options) {
  BRAZE_OPERATOR(max_pool2d, x, kernel_size, options);
  return max_pool(2, x, kernel_size, options);
}

Tensor max_pool3d(const Tensor& x, const Extents& kernel_size, const MaxPoolOptions& options) {
  BRAZE_OPERATOR(max_pool3d, x, kernel_size, options);
  return max_pool(3, x, kernel_size, options);
}

ValuesAndIndices max_pool1d_with_indices(const Tensor& x, const Extents& kernel_size, const MaxPoolOptions& options) {
  BRAZE_OPERATOR(max_pool1d_with_indices, x, kernel_size, options);
  return max_pool_with_indices(1, x, kernel_size, options);
}

ValuesAndIndices max_pool2d_with_indices(const Tensor& x, const Extents& kernel_size, const MaxPoolOptions& options) {
  BRAZE_OPERATOR(max_pool2d_with_indices, x, kernel_size, options);
  return max_pool_with_indices(2, x, kernel_size, options);
}

ValuesAndIndices max_pool3d_with_indices(const Tensor& x, const Extents& kernel_size, const MaxPoolOptions& options) {
  BRAZE_OPERATOR(max_pool3d_with_indices, x, kernel_size, options);
  return max_pool_with_indices(3, x, kernel_size, options);
}

Tensor avg_pool1d(const Tensor& x, const Extents& kernel_size, const AvgPoolOptions& options) {
  BRAZE_OPERATOR(avg_pool1d, x, kernel_size, options);
  return avg_pool(1, x, kernel_size, options);
}

Tensor avg_pool2d(const Tensor& x, const Extents& kernel_size, const AvgPoolOptions& options) {
  BRAZE_OPERATOR(avg_pool2d, x, kernel_size, options);
  return avg_pool(2, x, kernel_size, options);
}

Tensor avg_pool3d(const Tensor& x, const Extents& kernel_size, const AvgPoolOptions& options) {
  BRAZE_OPERATOR(avg_pool3d, x, kernel_size, options);
  return avg_pool(3, x, kernel_size, options);
}

Tensor adaptive_avg_pool1d(const Tensor& x, const Extents& output_size) {
  BRAZE_OPERATOR(adaptive_avg_pool1d, x, output_size);
  return adaptive_pool(Combine::add, 1, x, output_size);
}

Tensor adaptive_avg_pool2d(const Tensor& x, const Extents& output_size) {
  BRAZE_OPERATOR(adaptive_avg_pool2d, x, output_size);
  return adaptive_pool(Combine::add, 2, x, output_size);
}

Tensor adaptive_avg_pool3d(const Tensor& x, const Extents& output_size) {
  BRAZE_OPERATOR(adaptive_avg_pool3d, x, output_size);
  return adaptive_pool(Combine::add, 3, x, output_size);
}

Tensor adaptive_max_pool1d(const Tensor& x, const Extents& output_size) {
  BRAZE_OPERATOR(adaptive_max_pool1d, x, output_size);
  return adaptive_pool(Combine::max, 1, x, output_size);
}

Tensor adaptive_max_pool2d(const Tensor& x, const Extents& output_size) {
  BRAZE_OPERATOR(adaptive_max_pool2d, x, output_size);
  return adaptive_pool(Combine::max, 2, x, output_size);
}

Tensor adaptive_max_pool3d(const Tensor& x, const Extents& output_size) {
  BRAZE_OPERATOR(adaptive_max_pool3d, x, output_size);
  return adaptive_pool(Combine::max, 3, x, output_size);
}

}  // namespace braze
