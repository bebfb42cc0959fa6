#include "braze/ops.hpp"
#include "frontend/ops/views.hpp"

namespace braze {

using namespace frontend;

namespace {

/// In the compute type, with each head once for every head of the query that shares it.
Tensor for_heads_of(const Tensor& query, const Tensor& x, std::string_view role, bool shares_heads) {
  require_rank(x, role, shares_heads ? 3 : 2);
  require_dtype(x, role, query.dtype());
  if (!shares_heads || x.size(-3) == query.size(-3)) return to_compute_type(x);
  if (x.size(-3) == 0 || query.size(-3) % x.size(-3) != 0) {
    reject("the {} heads of the {} do not divide the {} of the query", show(x.size(-3)), role, show(query.size(-3)));
  }
  return repeat_interleave(to_compute_type(x), query.size(-3) / x.size(-3), -3);
}

Tensor masked(const Tensor& scores, const AttentionOptions& options, DType dtype) {
  if (options.is_causal && options.attn_mask) reject("takes either attn_mask or is_causal");
  if (options.is_causal) return where(iota(scores.size(-1)) <= unsqueeze(iota(scores.size(-2)), 1), scores, -infinity);
  if (!options.attn_mask) return scores;
  const Tensor mask = spread_to(*options.attn_mask, scores.shape());
  if (mask.dtype() == boolean) return where(mask, scores, -infinity);
  if (mask.dtype() != f32) require_dtype(mask, "mask", dtype);
  return scores + mask;
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  const OperatorScope scope("scaled_dot_product_attention");
  require_floating_point(query);
  require_rank(query, "query", options.enable_gqa ? 3 : 2);
  const Tensor keys = for_heads_of(query, key, "key", options.enable_gqa);
  const Tensor values = for_heads_of(query, value, "value", options.enable_gqa);
  if (key.size(-1) != query.size(-1) || value.size(-2) != key.size(-2)) {
    reject("the key of shape {} needs the features of the query, {}, and the length of the value, {}",
           show(key.shape()), show(query.shape()), show(value.shape()));
  }
  const Tensor scale = options.scale ? *options.scale : rsqrt(clamp_min(query.size(-1), 1));
  const Tensor scores = masked(matmul(to_compute_type(query), transpose(keys, -1, -2)) * scale, options, query.dtype());

  // A softmax, but for a row that is all masked, whose weights are all zero.
  const Tensor largest = reduce(ir::Combine::max, scores, {static_cast<int>(scores.dim()) - 1}, true);
  const Tensor weights = exp(scores - where(isneginf(largest), 0, largest));
  const Tensor total = sum(weights, -1, {.keepdim = true});
  const Tensor mixed = matmul(dropout(weights, options.dropout_p, true, {options.generator}), values);
  return cast(mixed * where(total == 0, 1, 1 / total), query.dtype());
}

}  // namespace braze
