#include <cmath>

#include "braze/nn/layers.hpp"
#include "frontend/nn/initialization.hpp"
#include "frontend/ops/common/views.hpp"

namespace braze::nn {

using namespace frontend;

namespace {

/// All masks as one that is added to the scores, [batch, heads, queries, keys]. It is never stored.
std::optional<Tensor> joined_masks(const AttendOptions& options, const Shape& scores, bool has_batch, DType dtype) {
  std::optional<Tensor> sum;
  auto add = [&](const Tensor& mask) {
    const Tensor term = cast(mask.dtype() == boolean ? where(mask, -infinity, 0.0) : mask, dtype);
    sum = sum ? *sum + term : term;
  };
  if (const std::optional<Tensor>& mask = options.attn_mask) {
    const Shape pairs = part_of(scores, 2, 4);
    require_shape(*mask, "attn_mask", mask->dim() == 3 ? spliced(pairs, 0, 0, {scores[0] * scores[1]}) : pairs);
    add(mask->dim() == 3 ? reshape(*mask, scores) : *mask);
  }
  if (const std::optional<Tensor>& mask = options.key_padding_mask) {
    require_shape(*mask, "key_padding_mask", has_batch ? Shape{scores[0], scores[3]} : Shape{scores[3]});
    add(reshape(*mask, {scores[0], 1, 1, scores[3]}));
  }
  if (sum && options.is_causal) add(iota(scores[3]) > unsqueeze(iota(scores[2]), 1));
  return sum;
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t heads, const MultiheadAttentionOptions& options)
    : num_heads(heads), dropout(options.dropout), batch_first(options.batch_first) {
  const OperatorScope scope("nn::MultiheadAttention");
  if (embed_dim < 1 || heads < 1 || embed_dim % heads != 0)
    reject("{} features do not divide into {} heads", embed_dim, heads);
  const double xavier = std::sqrt(6 / static_cast<double>(embed_dim + 3 * embed_dim));
  in_proj_weight = uniform_within(xavier, {3 * embed_dim, embed_dim}, options.dtype, options.device);
  out_proj = Linear(embed_dim, embed_dim, {false, options.dtype, options.device});
  if (!options.bias) return;
  in_proj_bias = zeros({3 * embed_dim}, {options.dtype, options.device});
  out_proj.bias = zeros({embed_dim}, {options.dtype, options.device});
}

Tensor MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const AttendOptions& options) const {
  if (is_outermost()) {
    auto define = [](const MultiheadAttention& self, const auto&... args) { return self(args...); };
    return enter<Eagerly::fused>("multi_head_attention", define, *this, query, key, value, options);
  }
  require_rank(query, "query", 2, 3);
  const bool has_batch = query.dim() == 3;
  const Dim width = in_proj_weight.size(1);
  auto heads_of = [&](const Tensor& x, int part) {
    require_rank(x, "key and the value", query.dim(), query.dim());
    auto own = [&](const Tensor& all) { return narrow(all, 0, width * part, width); };
    const Tensor projected =
        linear(x, own(in_proj_weight), in_proj_bias ? std::optional(own(*in_proj_bias)) : std::nullopt);
    const Tensor batch = has_batch ? movedim(projected, batch_first ? 0 : 1, 0) : unsqueeze(projected, 0);
    return transpose(unflatten(batch, 2, {num_heads, width / num_heads}), 1, 2);
  };
  const Tensor queries = heads_of(query, 0);
  const Tensor keys = heads_of(key, 1);
  const Tensor values = heads_of(value, 2);
  const std::optional<Tensor> mask =
      joined_masks(options, spliced(queries.shape(), 3, 4, {keys.size(2)}), has_batch, query.dtype());
  const Tensor mixed = scaled_dot_product_attention(
      queries, keys, values,
      {.attn_mask = mask, .dropout_p = options.training ? dropout : 0, .is_causal = options.is_causal && !mask});
  const Tensor joined = flatten(transpose(mixed, 1, 2), 2, 3);
  return out_proj(has_batch ? movedim(joined, 0, batch_first ? 0 : 1) : select(joined, 0, 0));
}

}  // namespace braze::nn
