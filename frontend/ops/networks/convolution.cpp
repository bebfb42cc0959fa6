#include "braze/ops.hpp"
#include "frontend/ops/common/positions.hpp"
#include "frontend/ops/networks/correlation.hpp"
#include "frontend/ops/networks/windows.hpp"
#include "frontend/tracing/composite.hpp"

namespace braze {

using namespace frontend;

namespace {

/// [batch, channels, ...] in its compute type, once the ranks and dtypes are found right.
Tensor as_batch(const Tensor& x, const Tensor& weight, int rank, const Dim& groups) {
  require_rank(x, "input", rank + 1, rank + 2);
  require_rank(weight, "weight", rank + 2, rank + 2);
  require_dtype(weight, "weight", x.dtype());
  reject_boolean(x.dtype());
  if (groups < 1 || weight.size(0) < groups || weight.size(0) % groups != 0) {
    reject("a weight of shape {} does not divide into {} groups", show(weight.shape()), show(groups));
  }
  return to_compute_type(x.dim() == rank + 2 ? x : unsqueeze(x, 0));
}

void require_channels(const Tensor& batch, const Tensor& weight, const Dim& channels) {
  if (batch.size(1) != channels)
    reject("a weight of shape {} takes {} channels, and the input has {}", show(weight.shape()), show(channels),
           show(batch.size(1)));
}

Shape kernel_of(const Tensor& weight) { return part_of(weight.shape(), 2, weight.dim()); }

/// Joins the groups of [batch, groups, outputs, ...], adds the bias, and gives that the dtype and the rank of `x`.
Tensor finish(const Tensor& groups, const std::optional<Tensor>& bias, const Tensor& x) {
  Tensor result = flatten(groups, 1, 2);
  if (bias) {
    require_dtype(*bias, "bias", x.dtype());
    require_shape(*bias, "bias", {result.size(1)});
    result = result + along(*bias, 1, result.dim());
  }
  return cast(x.dim() == result.dim() ? result : drop(result, {0}), x.dtype());
}

Tensor convolve(int rank, const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  const Tensor batch = as_batch(x, weight, rank, options.groups);
  require_channels(batch, weight, weight.size(1) * options.groups);
  std::vector<Window> windows = make_windows(kernel_of(weight), options.stride, options.padding, options.dilation);
  for (Window& window : windows) {
    if (!options.padding.keeps_sizes) break;
    if (window.stride != 1) reject("`same` padding needs a stride of 1, and got {}", window.stride);
    window.before = (window.span() - 1) / 2;
    window.after = window.span() - 1 - window.before;
  }
  const Tensor images = unflatten(batch, 1, {options.groups, weight.size(1)});
  const Tensor filters = unflatten(to_compute_type(weight), 0, {options.groups, -1});
  return composite("convolution", finish(correlate(images, filters, windows), options.bias, x),
                   {x, weight, options.bias}, options_of(windows, {options.groups}));
}

/// For an image of these sizes: [kernel..., patches...] with the flat position of each element, or -1 in the padding.
Tensor patch_positions(const Shape& image, const std::vector<Window>& windows) {
  require_sizes(image);
  const Dim area = product(image);
  return slide(reshape(iota(area, position_type(area)), image), windows, -1);
}

/// Adds up patches into images. The dimensions of `positions` stand in `patches` from `first` on.
Tensor overlay(const Tensor& patches, int first, const Tensor& positions, const Shape& image) {
  const Tensor canvas =
      zeros(spliced(patches.shape(), first, first + positions.dim(), {product(image)}), {patches.dtype()});
  return unflatten(put_slices(ir::Combine::add, canvas, first, positions, patches), first, image);
}

/// Each position of the input gives one patch of the output.
Tensor convolve_transposed(int rank, const Tensor& x, const Tensor& weight, const ConvTransposeOptions& options) {
  const Tensor batch = as_batch(x, weight, rank, options.groups);
  require_channels(batch, weight, weight.size(0));
  const std::vector<Window> windows =
      make_windows(kernel_of(weight), options.stride, options.padding, options.dilation);
  const std::vector<int64_t> extra = per_dimension(options.output_padding, "the output padding", rank, 0);
  Shape image;
  for (int d = 0; d < rank; ++d) {
    const Window& window = windows[d];
    if (extra[d] >= std::max(window.stride, window.dilation))
      reject("the output padding {} must be less than the stride or the dilation", extra[d]);
    image.push_back((batch.size(d + 2) - 1) * window.stride + window.span() + extra[d] - 2 * window.before);
    if (batch.size(d + 2) < 1 || image.back() < 1)
      reject("an input of shape {} with a padding of {} gives no output", show(x.shape()), show(window.before));
  }
  Tensor positions = patch_positions(image, windows);
  for (int d = 0; d < rank; ++d) positions = run_of(positions, rank + d, 0, batch.size(d + 2));

  // With the channels last, adding up the patches is vector work.
  const Tensor inputs = movedim(unflatten(batch, 1, {options.groups, weight.size(0) / options.groups}), 2, -1);
  const Tensor filters = movedim(unflatten(to_compute_type(weight), 0, {options.groups, -1}), 2, -1);
  const Tensor patches = contract(inputs, for_batch(filters, batch), 2, 1);
  const Tensor images =
      overlay(patches, 2, movedim(positions, dims_between(0, rank), dims_between(rank, 2 * rank)), image);
  return composite("transposed_convolution", finish(copy_of(movedim(images, -1, 2)), options.bias, x),
                   {x, weight, options.bias}, options_of(windows, spliced(extra, 0, 0, {options.groups})));
}

std::vector<Window> patch_windows(const Extents& kernel_size, const PatchOptions& options) {
  return make_windows(sizes_per_dimension(kernel_size, "the kernel size", 2, 1), options.stride, options.padding,
                      options.dilation);
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  BRAZE_OPERATOR(conv1d, x, weight, options);
  return convolve(1, x, weight, options);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  BRAZE_OPERATOR(conv2d, x, weight, options);
  return convolve(2, x, weight, options);
}

Tensor conv3d(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  BRAZE_OPERATOR(conv3d, x, weight, options);
  return convolve(3, x, weight, options);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const ConvTransposeOptions& options) {
  BRAZE_OPERATOR(conv_transpose1d, x, weight, options);
  return convolve_transposed(1, x, weight, options);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const ConvTransposeOptions& options) {
  BRAZE_OPERATOR(conv_transpose2d, x, weight, options);
  return convolve_transposed(2, x, weight, options);
}

Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const ConvTransposeOptions& options) {
  BRAZE_OPERATOR(conv_transpose3d, x, weight, options);
  return convolve_transposed(3, x, weight, options);
}

Tensor im2col(const Tensor& x, const Extents& kernel_size, const PatchOptions& options) {
  BRAZE_OPERATOR(im2col, x, kernel_size, options);
  require_rank(x, "input", 3, 4);
  return flatten(flatten(copy_of(slide(x, patch_windows(kernel_size, options), 0)), -2, -1), -4, -2);
}

Tensor col2im(const Tensor& x, const Shape& output_size, const Extents& kernel_size, const PatchOptions& options) {
  BRAZE_OPERATOR(col2im, x, output_size, kernel_size, options);
  require_rank(x, "input", 2, 3);
  if (output_size.size() != 2) reject("the output size {} must be a height and a width", show(output_size));
  const Tensor positions = patch_positions(output_size, patch_windows(kernel_size, options));
  const Dim elements = positions.size(0) * positions.size(1);
  const Dim patches = positions.size(2) * positions.size(3);
  if (x.size(-2) % elements != 0 || x.size(-1) != patches) {
    reject("shape {} is not {} patches with {} elements for each channel", show(x.shape()), show(patches),
           show(elements));
  }
  const Shape shape =
      spliced(x.shape(), x.dim() - 2, x.dim(), spliced(positions.shape(), 0, 0, {x.size(-2) / elements}));
  return overlay(reshape(x, shape), static_cast<int>(x.dim()) - 1, positions, output_size);
}

}  // namespace braze
