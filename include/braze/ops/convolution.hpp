// Convolution. The input is [batch, channels, ...] or [channels, ...].
#pragma once
#include "braze/tensor.hpp"

#pragma GCC visibility push(default)
namespace braze {

/// PyTorch's `padding="same"`: as much as keeps the sizes.
struct SamePadding {};
inline constexpr SamePadding same{};

struct ConvPadding : Extents {
  using Extents::Extents;
  ConvPadding() : Extents(0) {}
  ConvPadding(const Extents& numbers) : Extents(numbers) {}
  ConvPadding(SamePadding /*unused*/) : Extents(0), keeps_sizes(true) {}

  bool keeps_sizes = false;
};

struct ConvOptions {
  std::optional<Tensor> bias{};
  Extents stride = 1;
  ConvPadding padding = 0;
  Extents dilation = 1;
  Dim groups = 1;
};
Tensor conv1d(const Tensor& x, const Tensor& weight, const ConvOptions& options = {});
Tensor conv2d(const Tensor& x, const Tensor& weight, const ConvOptions& options = {});
Tensor conv3d(const Tensor& x, const Tensor& weight, const ConvOptions& options = {});

struct ConvTransposeOptions {
  std::optional<Tensor> bias{};
  Extents stride = 1;
  Extents padding = 0;
  Extents output_padding = 0;
  Dim groups = 1;
  Extents dilation = 1;
};
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const ConvTransposeOptions& options = {});
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const ConvTransposeOptions& options = {});
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const ConvTransposeOptions& options = {});

struct PatchOptions {
  detail::ByName by_name{};
  Extents dilation = 1;
  Extents padding = 0;
  Extents stride = 1;
};
/// The patches of an image as columns, and their sum back in place: `unfold` and `fold` in `torch.nn.functional`.
Tensor im2col(const Tensor& x, const Extents& kernel_size, const PatchOptions& options = {});
Tensor col2im(const Tensor& x, const Shape& output_size, const Extents& kernel_size, const PatchOptions& options = {});

}  // namespace braze
#pragma GCC visibility pop
