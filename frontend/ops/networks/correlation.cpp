// Both gradients of a convolution are single products too. Those of its parts would store all patches, and a gradient
// of the filters for each image.
#include "frontend/ops/networks/correlation.hpp"

#include "braze/ops.hpp"
#include "frontend/tracing/own_derivative.hpp"

namespace braze::frontend {
namespace {

constexpr int first_spatial = 3;

Tensor gradient_of_filters(const Tensor& g, const Tensor& images, const std::vector<Window>& windows) {
  const auto rank = static_cast<int>(windows.size());
  const Tensor patches = movedim(slide(images, windows, 0), 0, first_spatial + rank - 1);
  // With the outputs last, the patches are packed along their rows, and only `g` is transposed.
  const Tensor transposed = contract(patches, movedim(g, {1, 2}, {0, -1}), 1, rank + 1);
  return movedim(transposed, -1, 1);
}

/// Pixel i * stride + r takes tap a * stride + r from output i - a. So each phase r is a convolution with a stride of 1
/// and every stride-th tap, reversed.
Tensor gradient_of_images(const Tensor& g, const Tensor& filters, const Shape& sizes,
                          const std::vector<Window>& windows) {
  const auto rank = static_cast<int>(windows.size());
  Tensor taps = transpose(filters, 1, 2);
  std::vector<Window> backwards;
  for (int d = 0; d < rank; ++d) {
    const Window& window = windows[d];
    const int64_t stride = window.stride;
    const int dim = first_spatial + 2 * d;
    const Dim count = stride == 1 ? window.size : (window.span() + (stride - 1)) / stride;
    if (stride > 1) taps = among_zeros(taps, dim, count * stride, 0, window.dilation);
    taps = movedim(reversed(reshaped(taps, spliced(taps.shape(), dim, dim + 1, {count, stride})), dim), dim + 1, 2 + d);
    Window& back = backwards.emplace_back(Window{count, 1, stride == 1 ? window.dilation : 1, 0, 0});
    back.before = back.span() - 1 - window.before / stride;
    back.after = (window.before + sizes[d] + (stride - 1)) / stride - g.size(first_spatial + d);
  }
  Tensor result = correlate(g, taps, backwards);  // [batch, groups, inputs, phases..., pixels...]
  for (int d = 0; d < rank; ++d) {
    result = movedim(result, first_spatial, first_spatial + rank);
    const int dim = first_spatial + rank - 1;
    result = reshaped(result, spliced(result.shape(), dim, dim + 2, {result.size(dim) * windows[d].stride}));
    result = run_of(result, dim, windows[d].before % windows[d].stride, sizes[d]);
  }
  return result;
}

/// The same, as the gradient of each patch, which is stored and then added to where the patch came from.
Tensor gradient_through_patches(const Tensor& g, const Tensor& filters, const Shape& sizes,
                                const std::vector<Window>& windows) {
  const auto rank = static_cast<int>(windows.size());
  // With the channels last, adding up the patches is vector work.
  const Tensor taps = movedim(filters, 2, -1);
  Tensor result = contract(movedim(g, 2, -1), for_batch(taps, g), 2, 1);
  for (int d = 0; d < rank; ++d) {
    const Window& window = windows[d];
    const int dim = 2 + d;
    const Dim padded = window.before + sizes[d] + window.after;
    result = sum_windows(movedim(result, 2 + rank, dim + 1), dim, padded, window.stride, window.dilation);
    result = run_of(result, dim, window.before, sizes[d]);
  }
  return movedim(result, -1, 2);
}

/// Whether `gradient_of_images` would multiply so many zeros, at the borders and between taps, that patches are
/// cheaper.
bool wastes_products(const Tensor& g, const Shape& sizes, const std::vector<Window>& windows) {
  constexpr double products_per_stored = 48;  // in the time that an element takes to be stored, loaded and added
  double done_per_needed = 1;
  for (size_t d = 0; d < windows.size(); ++d) {
    const Window& window = windows[d];
    const int64_t taps = window.stride == 1 ? show(window.size) : (show(window.span()) - 1) / window.stride + 1;
    const int64_t needed = show(window.size * g.size(first_spatial + static_cast<int>(d)));
    done_per_needed *= static_cast<double>(taps * show(sizes[d])) / static_cast<double>(std::max<int64_t>(needed, 1));
  }
  return (done_per_needed - 1) * static_cast<double>(show(g.size(2))) > products_per_stored;
}

}  // namespace

Tensor for_batch(const Tensor& filters, const Tensor& batch) {
  return spread_to(filters, spliced(filters.shape(), 0, 0, {batch.size(0)}));
}

Tensor correlate(const Tensor& images, const Tensor& filters, const std::vector<Window>& windows) {
  const auto rank = static_cast<int>(windows.size());
  // The patches are a view, so packing reads them from the image.
  Tensor result = contract(for_batch(filters, images), slide(images, windows, 0), 2, rank + 1);
  if (filters.dim() != images.dim()) return result;
  return with_derivative(result, {images, filters}, [windows](const Tensor& g, const Tensors& in, const Tensor&) {
    const Shape sizes = part_of(in[0].shape(), first_spatial, in[0].dim());
    const auto of_images = wastes_products(g, sizes, windows) ? gradient_through_patches : gradient_of_images;
    return Tensors{of_images(g, conj(in[1]), sizes, windows), gradient_of_filters(g, conj(in[0]), windows)};
  });
}

}  // namespace braze::frontend
