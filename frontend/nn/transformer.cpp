#include "braze/nn/transformer.hpp"

namespace braze::nn {
namespace {

MultiheadAttention make_attention(int64_t width, int64_t heads, const TransformerOptions& options) {
  return {width, heads, {options.dropout, options.bias, options.batch_first, options.dtype, options.device}};
}

Linear make_linear(int64_t inputs, int64_t outputs, const TransformerOptions& options) {
  return {inputs, outputs, {options.bias, options.dtype, options.device}};
}

LayerNorm make_norm(int64_t width, const TransformerOptions& options) {
  return LayerNorm(width, {options.layer_norm_eps, true, options.bias, options.dtype, options.device});
}

Tensor residual(const auto& layer, const LayerNorm& norm, const Tensor& x, bool training, const auto& block) {
  const Tensor sum = x + layer.dropout(block(layer.norm_first ? norm(x) : x), training);
  return layer.norm_first ? sum : norm(sum);
}

Tensor feed_forward(const auto& layer, const LayerNorm& norm, const Tensor& x, bool training) {
  return residual(layer, norm, x, training, [&](const Tensor& given) {
    const Tensor hidden = layer.linear1(given);
    return layer.linear2(layer.dropout(layer.activation == Activation::relu ? relu(hidden) : gelu(hidden), training));
  });
}

}  // namespace

TransformerEncoderLayer::TransformerEncoderLayer(int64_t d_model, int64_t nhead, const TransformerOptions& options)
    : self_attn(make_attention(d_model, nhead, options)),
      linear1(make_linear(d_model, options.dim_feedforward, options)),
      linear2(make_linear(options.dim_feedforward, d_model, options)),
      norm1(make_norm(d_model, options)),
      norm2(make_norm(d_model, options)),
      dropout{options.dropout},
      activation(options.activation),
      norm_first(options.norm_first) {}

Tensor TransformerEncoderLayer::operator()(const Tensor& src, const AttendOptions& options) const {
  auto attend = [&](const Tensor& x) { return self_attn(x, x, x, options); };
  return feed_forward(*this, norm2, residual(*this, norm1, src, options.training, attend), options.training);
}

TransformerDecoderLayer::TransformerDecoderLayer(int64_t d_model, int64_t nhead, const TransformerOptions& options)
    : self_attn(make_attention(d_model, nhead, options)),
      multihead_attn(make_attention(d_model, nhead, options)),
      linear1(make_linear(d_model, options.dim_feedforward, options)),
      linear2(make_linear(options.dim_feedforward, d_model, options)),
      norm1(make_norm(d_model, options)),
      norm2(make_norm(d_model, options)),
      norm3(make_norm(d_model, options)),
      dropout{options.dropout},
      activation(options.activation),
      norm_first(options.norm_first) {}

Tensor TransformerDecoderLayer::operator()(const Tensor& tgt, const Tensor& memory,
                                           const DecodeOptions& options) const {
  const bool training = options.training;
  const Tensor mixed = residual(*this, norm1, tgt, training, [&](const Tensor& x) {
    return self_attn(x, x, x, {options.tgt_key_padding_mask, options.tgt_mask, options.tgt_is_causal, training});
  });
  const Tensor informed = residual(*this, norm2, mixed, training, [&](const Tensor& x) {
    return multihead_attn(x, memory, memory,
                          {options.memory_key_padding_mask, options.memory_mask, options.memory_is_causal, training});
  });
  return feed_forward(*this, norm3, informed, training);
}

}  // namespace braze::nn
