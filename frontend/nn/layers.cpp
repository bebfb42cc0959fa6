#include <cmath>

#include "braze/nn/layers.hpp"
#include "frontend/nn/initialization.hpp"
#include "frontend/ops/common/views.hpp"

namespace braze::nn {

using namespace frontend;

namespace {

/// PyTorch's Kaiming initialization comes to this for weights and biases alike.
double bound_for(const Dim& fan_in) { return fan_in > 0 ? 1 / std::sqrt(static_cast<double>(show(fan_in))) : 0; }

std::optional<Tensor> filled_if(bool is_wanted, const Shape& shape, double value, const auto& options) {
  return is_wanted ? std::optional(full(shape, value, {options.dtype, options.device})) : std::nullopt;
}

std::vector<int64_t> sizes_of(const Extents& shape) {
  return per_dimension(shape, "normalized_shape", std::max<int64_t>(std::ssize(shape.listed), 1), 0);
}

/// What the two kinds of convolution share. The weight is [first, second / groups, ...].
template <int rank>
void set_up(auto& layer, int64_t first, int64_t second, int64_t outputs, const Extents& kernel_size,
            const auto& options) {
  layer.stride = per_dimension(options.stride, "the stride", rank, 1);
  layer.padding = per_dimension(options.padding, "the padding", rank, 0);
  layer.dilation = per_dimension(options.dilation, "the dilation", rank, 1);
  if (layer.groups < 1 || first % layer.groups != 0 || second % layer.groups != 0) {
    reject("{} and {} channels do not divide into {} groups", first + second - outputs, outputs, layer.groups);
  }
  const Shape filter =
      spliced(sizes_per_dimension(kernel_size, "the kernel size", rank, 1), 0, 0, {second / layer.groups});
  const double bound = bound_for(product(filter));
  layer.weight = uniform_within(bound, spliced(filter, 0, 0, {first}), options.dtype, options.device);
  if (options.bias) layer.bias = uniform_within(bound, {outputs}, options.dtype, options.device);
}

}  // namespace

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options) {
  const OperatorScope scope("nn::Linear");
  weight = uniform_within(bound_for(in_features), {out_features, in_features}, options.dtype, options.device);
  if (options.bias) bias = uniform_within(bound_for(in_features), {out_features}, options.dtype, options.device);
}

Tensor Linear::operator()(const Tensor& x) const { return linear(x, weight, bias); }

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options) {
  const OperatorScope scope("nn::Embedding");
  const Shape shape{num_embeddings, embedding_dim};
  weight = draw_weights(shape, options.dtype,
                        [&] { return randn(shape, {.dtype = options.dtype, .device = options.device}); });
  if (!options.padding_idx) return;
  select(weight, 0, *options.padding_idx).zero_();
  padding_idx = *options.padding_idx + (*options.padding_idx < 0 ? num_embeddings : 0);
}

Tensor Embedding::operator()(const Tensor& indices) const { return embedding(indices, weight, {padding_idx}); }

template <int rank>
Conv<rank>::Conv(int64_t in_channels, int64_t out_channels, const Extents& kernel_size, const ConvOptions& options)
    : keeps_sizes(options.padding.keeps_sizes), groups(options.groups) {
  const OperatorScope scope("nn::Conv");
  set_up<rank>(*this, out_channels, in_channels, out_channels, kernel_size, options);
}

template <int rank>
Tensor Conv<rank>::operator()(const Tensor& x) const {
  constexpr std::array convolutions{conv1d, conv2d, conv3d};
  return convolutions[rank - 1](
      x, weight, {bias, Shape(stride), keeps_sizes ? same : ConvPadding(Shape(padding)), Shape(dilation), groups});
}

template struct Conv<1>;
template struct Conv<2>;
template struct Conv<3>;

template <int rank>
ConvTranspose<rank>::ConvTranspose(int64_t in_channels, int64_t out_channels, const Extents& kernel_size,
                                   const ConvTransposeOptions& options)
    : groups(options.groups) {
  const OperatorScope scope("nn::ConvTranspose");
  output_padding = per_dimension(options.output_padding, "the output padding", rank, 0);
  set_up<rank>(*this, in_channels, out_channels, out_channels, kernel_size, options);
}

template <int rank>
Tensor ConvTranspose<rank>::operator()(const Tensor& x) const {
  constexpr std::array convolutions{conv_transpose1d, conv_transpose2d, conv_transpose3d};
  return convolutions[rank - 1](x, weight,
                                {bias, Shape(stride), Shape(padding), Shape(output_padding), groups, Shape(dilation)});
}

template struct ConvTranspose<1>;
template struct ConvTranspose<2>;
template struct ConvTranspose<3>;

LayerNorm::LayerNorm(const Extents& shape, const NormOptions& options) : eps(options.eps) {
  const OperatorScope scope("nn::LayerNorm");
  normalized_shape = sizes_of(shape);
  weight = filled_if(options.affine, normalized_shape, 1, options);
  bias = filled_if(options.affine && options.bias, normalized_shape, 0, options);
}

Tensor LayerNorm::operator()(const Tensor& x) const { return layer_norm(x, normalized_shape, {weight, bias, eps}); }

RMSNorm::RMSNorm(const Extents& shape, const RMSNormOptions& options) : eps(options.eps) {
  const OperatorScope scope("nn::RMSNorm");
  normalized_shape = sizes_of(shape);
  weight = filled_if(options.affine, normalized_shape, 1, options);
}

Tensor RMSNorm::operator()(const Tensor& x) const { return rms_norm(x, normalized_shape, {weight, eps}); }

GroupNorm::GroupNorm(int64_t groups, int64_t num_channels, const NormOptions& options)
    : num_groups(groups), eps(options.eps) {
  const OperatorScope scope("nn::GroupNorm");
  if (groups < 1 || num_channels % groups != 0)
    reject("{} channels do not divide into {} groups", num_channels, groups);
  weight = filled_if(options.affine, {num_channels}, 1, options);
  bias = filled_if(options.affine && options.bias, {num_channels}, 0, options);
}

Tensor GroupNorm::operator()(const Tensor& x) const { return group_norm(x, num_groups, {weight, bias, eps}); }

BatchNorm::BatchNorm(int64_t num_features, const BatchNormOptions& options)
    : eps(options.eps), momentum(options.momentum) {
  const OperatorScope scope("nn::BatchNorm");
  weight = filled_if(options.affine, {num_features}, 1, options);
  bias = filled_if(options.affine, {num_features}, 0, options);
  running_mean = zeros({num_features}, {options.dtype, options.device});
  running_var = ones({num_features}, {options.dtype, options.device});
  num_batches_tracked = zeros({}, {i64, options.device});
}

Tensor BatchNorm::operator()(const Tensor& x, bool training) const {
  Tensor result = batch_norm(x, running_mean, running_var,
                             {.weight = weight, .bias = bias, .training = training, .momentum = momentum, .eps = eps});
  if (training) Tensor(num_batches_tracked).add_(1);
  return result;
}

Tensor Dropout::operator()(const Tensor& x, bool training) const { return dropout(x, p, training); }

}  // namespace braze::nn
