// The transformer's layers. For a stack, keep a vector of them called `layers`, as PyTorch does.
#pragma once
#include "braze/nn/layers.hpp"

#pragma GCC visibility push(default)
namespace braze::nn {

enum class Activation : uint8_t { relu, gelu };

struct TransformerOptions {
  int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  Activation activation = Activation::relu;
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  bool norm_first = false;
  bool bias = true;
  DType dtype = f32;
  Device device{};
};

struct TransformerEncoderLayer {
  MultiheadAttention self_attn;
  Linear linear1, linear2;
  LayerNorm norm1, norm2;
  Dropout dropout;
  Activation activation = Activation::relu;
  bool norm_first = false;
  BRAZE_FIELDS(self_attn, linear1, linear2, norm1, norm2, dropout, activation, norm_first)

  TransformerEncoderLayer() = default;
  TransformerEncoderLayer(int64_t d_model, int64_t nhead, const TransformerOptions& options = {});
  Tensor operator()(const Tensor& src, const AttendOptions& options = {}) const;
};

/// The masks are those of `AttendOptions`.
struct DecodeOptions {
  std::optional<Tensor> tgt_mask{};
  std::optional<Tensor> memory_mask{};
  std::optional<Tensor> tgt_key_padding_mask{};
  std::optional<Tensor> memory_key_padding_mask{};
  bool tgt_is_causal = false;
  bool memory_is_causal = false;
  bool training = false;
};

struct TransformerDecoderLayer {
  MultiheadAttention self_attn, multihead_attn;
  Linear linear1, linear2;
  LayerNorm norm1, norm2, norm3;
  Dropout dropout;
  Activation activation = Activation::relu;
  bool norm_first = false;
  BRAZE_FIELDS(self_attn, multihead_attn, linear1, linear2, norm1, norm2, norm3, dropout, activation, norm_first)

  TransformerDecoderLayer() = default;
  TransformerDecoderLayer(int64_t d_model, int64_t nhead, const TransformerOptions& options = {});
  Tensor operator()(const Tensor& tgt, const Tensor& memory, const DecodeOptions& options = {}) const;
};

}  // namespace braze::nn
#pragma GCC visibility pop
