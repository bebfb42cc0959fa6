#include "braze/ops.hpp"
#include "frontend/ops/positions.hpp"
#include "frontend/ops/windows.hpp"

namespace braze {

using namespace frontend;

namespace {

/// [batch, channels, ...] in its compute type, once the ranks and dtypes are found right.
Tensor as_batch(const Tensor& x, const Tensor& weight, int rank, int64_t groups) {
  require_rank(x, "input", rank + 1, rank + 2);
  require_rank(weight, "weight", rank + 2, rank + 2);
  require_dtype(weight, "weight", x.dtype());
  reject_boolean(x.dtype());
  if (groups < 1 || weight.size(0) < groups || weight.size(0) % groups != 0) {
    reject("a weight of shape {} does not divide into {} groups", show(weight.shape()), groups);
  }
  return to_compute_type(x.dim() == rank + 2 ? x : unsqueeze(x, 0));
}

void require_channels(const Tensor& batch, const Tensor& weight, const Dim& channels) {
  if (batch.size(1) != channels)
    reject("a weight of shape {} takes {} channels, and the input has {}", show(weight.shape()), show(channels),
           show(batch.size(1)));
}

Shape kernel_of(const Tensor& weight) { return part_of(weight.shape(), 2, weight.dim()); }

/// `filters` is [groups, outputs, inputs, kernel...]. The patches are a view, so packing reads them from the image.
Tensor correlate(const Tensor& batch, const Tensor& filters, const std::vector<Window>& windows) {
  const Tensor patches = slide(unflatten(batch, 1, {filters.size(0), filters.size(2)}), windows, 0);
  const Tensor spread = spread_to(to_compute_type(filters), spliced(filters.shape(), 0, 0, {batch.size(0)}));
  return flatten(contract(spread, patches, 2, static_cast<int>(windows.size()) + 1), 1, 2);
}

/// Adds the bias, and gives the result the dtype and the rank of `x`.
Tensor finish(Tensor result, const std::optional<Tensor>& bias, const Tensor& x) {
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
  const bool keeps_sizes = options.padding.is_all();
  std::vector<Window> windows =
      make_windows(kernel_of(weight), options.stride, keeps_sizes ? ConvPadding(0) : options.padding, options.dilation);
  for (Window& window : windows) {
    if (!keeps_sizes) break;
    if (window.stride != 1) reject("`same` padding needs a stride of 1, and got {}", window.stride);
    window.before = (window.span() - 1) / 2;
    window.after = window.span() - 1 - window.before;
  }
  return finish(correlate(batch, unflatten(weight, 0, {options.groups, -1}), windows), options.bias, x);
}

/// Each of the `stride` phases of the output is an ordinary convolution, by every stride-th element of the kernel. So
/// the phases become channels, and are then interleaved.
Tensor convolve_transposed(int rank, const Tensor& x, const Tensor& weight, const ConvTransposeOptions& options) {
  const Tensor batch = as_batch(x, weight, rank, options.groups);
  require_channels(batch, weight, weight.size(0));
  const std::vector<Window> given = make_windows(kernel_of(weight), options.stride, options.padding, options.dilation);
  const std::vector<int64_t> extra = per_dimension(options.output_padding, "the output padding", rank, 0);

  Tensor filters =
      transpose(unflatten(weight, 0, {options.groups, -1}), 1, 2);  // [groups, outputs, phases, inputs, taps]
  std::vector<Window> windows;
  Shape phases;
  for (int d = 0; d < rank; ++d) {
    const Window& window = given[d];
    if (extra[d] >= std::max(window.stride, window.dilation))
      reject("the output padding {} must be less than the stride or the dilation", extra[d]);
    const Dim taps = (window.span() + extra[d] + window.stride - 1) / window.stride;
    const int dim = 3 + 2 * d;
    const Tensor spaced = surround(filters, dim, 0, taps * window.stride, 0, window.dilation);
    filters = movedim(flip(unflatten(spaced, dim, {taps, window.stride}), dim), dim + 1, 2 + d);
    windows.push_back({.size = taps, .before = taps - 1, .after = taps - 1});
    phases.push_back(window.stride);
  }

  Tensor result = correlate(batch, flatten(filters, 1, 1 + rank), windows);
  result = unflatten(result, 1, spliced(phases, 0, 0, {weight.size(1) * options.groups}));
  for (int d = 0; d < rank; ++d) {
    const Window& window = given[d];
    const Dim length = (batch.size(d + 2) - 1) * window.stride + window.span() + extra[d] - 2 * window.before;
    if (length < 1)
      reject("a padding of {} leaves nothing of an input of shape {}", show(window.before), show(x.shape()));
    result = run_of(flatten(movedim(result, 2, d - rank), d - rank - 1, d - rank), rank + 1, window.before, length);
  }
  return finish(copy_of(result), options.bias, x);
}

std::vector<Window> patch_windows(const Extents& kernel_size, const PatchOptions& options) {
  return make_windows(per_dimension(kernel_size, "the kernel size", 2, 1), options.stride, options.padding,
                      options.dilation);
}

/// [..., height, width] as [..., elements of a patch, patches].
Tensor patches_of(const Tensor& x, const std::vector<Window>& windows, const Tensor& filler) {
  return flatten(flatten(copy_of(slide(x, windows, filler)), -2, -1), -3, -2);
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  const OperatorScope scope("conv1d");
  return convolve(1, x, weight, options);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  const OperatorScope scope("conv2d");
  return convolve(2, x, weight, options);
}

Tensor conv3d(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  const OperatorScope scope("conv3d");
  return convolve(3, x, weight, options);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const ConvTransposeOptions& options) {
  const OperatorScope scope("conv_transpose1d");
  return convolve_transposed(1, x, weight, options);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const ConvTransposeOptions& options) {
  const OperatorScope scope("conv_transpose2d");
  return convolve_transposed(2, x, weight, options);
}

Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const ConvTransposeOptions& options) {
  const OperatorScope scope("conv_transpose3d");
  return convolve_transposed(3, x, weight, options);
}

Tensor im2col(const Tensor& x, const Extents& kernel_size, const PatchOptions& options) {
  const OperatorScope scope("im2col");
  require_rank(x, "input", 3, 4);
  return flatten(patches_of(x, patch_windows(kernel_size, options), 0), -3, -2);
}

Tensor col2im(const Tensor& x, const Shape& output_size, const Extents& kernel_size, const PatchOptions& options) {
  const OperatorScope scope("col2im");
  require_rank(x, "input", 2, 3);
  if (output_size.size() != 2) reject("the output size {} must be a height and a width", show(output_size));
  require_sizes(output_size);
  const Dim area = product(output_size);
  const Tensor targets =
      patches_of(reshape(iota(area, position_type(area)), output_size), patch_windows(kernel_size, options), -1);
  if (x.size(-2) % targets.size(0) != 0 || x.size(-1) != targets.size(1)) {
    reject("shape {} is not {} patches with {} elements for each channel", show(x.shape()), show(targets.size(1)),
           show(targets.size(0)));
  }
  const Tensor columns = unflatten(x, -2, {x.size(-2) / targets.size(0), targets.size(0)});
  const auto last = static_cast<int>(x.dim()) - 1;
  const Tensor canvas = zeros(spliced(columns.shape(), last, last + 2, {area}), {x.dtype()});
  return unflatten(put_slices(ir::Combine::add, canvas, last, targets, columns), last, output_size);
}

}  // namespace braze
