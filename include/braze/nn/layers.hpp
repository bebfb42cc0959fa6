// The everyday layers.
#pragma once
#include "braze/ops.hpp"

#pragma GCC visibility push(default)
namespace braze::nn {

struct LinearOptions {
  bool bias = true;
  DType dtype = f32;
  Device device{};
};

struct Linear {
  Tensor weight;  ///< [out_features, in_features]
  std::optional<Tensor> bias;
  BRAZE_FIELDS(weight, bias)

  Linear() = default;
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});
  Tensor operator()(const Tensor& x) const;
};

struct EmbeddingOptions {
  std::optional<int64_t> padding_idx{};  ///< this row starts at zero, and gets no gradient
  DType dtype = f32;
  Device device{};
};

struct Embedding {
  Tensor weight;
  std::optional<int64_t> padding_idx;
  BRAZE_FIELDS(weight, padding_idx)

  Embedding() = default;
  Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options = {});
  Tensor operator()(const Tensor& indices) const;
};

struct ConvOptions {
  Extents stride = 1;
  ConvPadding padding = 0;
  Extents dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  DType dtype = f32;
  Device device{};
};

template <int rank>
struct Conv {
  Tensor weight;
  std::optional<Tensor> bias;
  std::vector<int64_t> stride, padding, dilation;
  bool keeps_sizes = false;  ///< the padding is `same`
  int64_t groups = 1;
  BRAZE_FIELDS(weight, bias, stride, padding, dilation, keeps_sizes, groups)

  Conv() = default;
  Conv(int64_t in_channels, int64_t out_channels, const Extents& kernel_size, const ConvOptions& options = {});
  Tensor operator()(const Tensor& x) const;
};
using Conv1d = Conv<1>;
using Conv2d = Conv<2>;
using Conv3d = Conv<3>;

struct ConvTransposeOptions {
  Extents stride = 1;
  Extents padding = 0;
  Extents output_padding = 0;
  int64_t groups = 1;
  bool bias = true;
  Extents dilation = 1;
  DType dtype = f32;
  Device device{};
};

template <int rank>
struct ConvTranspose {
  Tensor weight;  ///< [in_channels, out_channels / groups, ...]
  std::optional<Tensor> bias;
  std::vector<int64_t> stride, padding, output_padding, dilation;
  int64_t groups = 1;
  BRAZE_FIELDS(weight, bias, stride, padding, output_padding, dilation, groups)

  ConvTranspose() = default;
  ConvTranspose(int64_t in_channels, int64_t out_channels, const Extents& kernel_size,
                const ConvTransposeOptions& options = {});
  Tensor operator()(const Tensor& x) const;
};
using ConvTranspose1d = ConvTranspose<1>;
using ConvTranspose2d = ConvTranspose<2>;
using ConvTranspose3d = ConvTranspose<3>;

struct NormOptions {
  double eps = 1e-5;
  bool affine = true;  ///< whether there is a weight and a bias
  bool bias = true;
  DType dtype = f32;
  Device device{};
};

struct LayerNorm {
  std::optional<Tensor> weight, bias;
  std::vector<int64_t> normalized_shape;
  double eps = 0;
  BRAZE_FIELDS(weight, bias, normalized_shape, eps)

  LayerNorm() = default;
  explicit LayerNorm(const Extents& shape, const NormOptions& options = {});
  Tensor operator()(const Tensor& x) const;
};

struct RMSNormOptions {
  std::optional<double> eps{};
  bool affine = true;
  DType dtype = f32;
  Device device{};
};

struct RMSNorm {
  std::optional<Tensor> weight;
  std::vector<int64_t> normalized_shape;
  std::optional<double> eps;
  BRAZE_FIELDS(weight, normalized_shape, eps)

  RMSNorm() = default;
  explicit RMSNorm(const Extents& shape, const RMSNormOptions& options = {});
  Tensor operator()(const Tensor& x) const;
};

/// With a group for each channel, it is an instance norm.
struct GroupNorm {
  std::optional<Tensor> weight, bias;
  int64_t num_groups = 1;
  double eps = 0;
  BRAZE_FIELDS(weight, bias, num_groups, eps)

  GroupNorm() = default;
  GroupNorm(int64_t groups, int64_t num_channels, const NormOptions& options = {});
  Tensor operator()(const Tensor& x) const;
};

struct BatchNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = true;
  DType dtype = f32;
  Device device{};
};

/// For [batch, channels] and any further dimensions. In training it writes to its buffers.
struct BatchNorm {
  std::optional<Tensor> weight, bias;
  Buffer running_mean, running_var, num_batches_tracked;
  double eps = 0, momentum = 0;
  BRAZE_FIELDS(weight, bias, running_mean, running_var, num_batches_tracked, eps, momentum)

  BatchNorm() = default;
  explicit BatchNorm(int64_t num_features, const BatchNormOptions& options = {});
  Tensor operator()(const Tensor& x, bool training) const;
};

struct Dropout {
  double p = 0.5;
  BRAZE_FIELDS(p)

  Tensor operator()(const Tensor& x, bool training) const;
};

struct MultiheadAttentionOptions {
  double dropout = 0;
  bool bias = true;
  bool batch_first = false;
  DType dtype = f32;
  Device device{};
};

/// As in PyTorch's module, a boolean mask is true where a key is left out. A mask of numbers is added to the scores.
struct AttendOptions {
  std::optional<Tensor> key_padding_mask{};  ///< [batch, keys]
  std::optional<Tensor> attn_mask{};         ///< [queries, keys], or [batch * heads, queries, keys]
  bool is_causal = false;                    ///< which needs no mask
  bool training = false;
};

/// On [length, batch, features], or with the batch first, or with none. It gives the output and not the weights.
struct MultiheadAttention {
  Tensor in_proj_weight;
  std::optional<Tensor> in_proj_bias;
  Linear out_proj;
  int64_t num_heads = 1;
  double dropout = 0;
  bool batch_first = false;
  BRAZE_FIELDS(in_proj_weight, in_proj_bias, out_proj, num_heads, dropout, batch_first)

  MultiheadAttention() = default;
  MultiheadAttention(int64_t embed_dim, int64_t heads, const MultiheadAttentionOptions& options = {});
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttendOptions& options = {}) const;
};

}  // namespace braze::nn
#pragma GCC visibility pop
