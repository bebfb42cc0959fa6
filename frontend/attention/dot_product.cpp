#include "braze/ops.hpp"
#include "frontend/attention/parts.hpp"
#include "frontend/tracing/composite.hpp"
#include "frontend/tracing/own_derivative.hpp"

namespace braze {

using namespace frontend;

namespace {

Tensor masked(const Tensor& scores, const AttentionOptions& options, DType dtype) {
  if (options.is_causal && options.attn_mask) reject("takes either attn_mask or is_causal");
  if (options.is_causal) return where(iota(scores.size(-1)) <= unsqueeze(iota(scores.size(-2)), 1), scores, -infinity);
  if (!options.attn_mask) return scores;
  const Tensor mask = spread_to(*options.attn_mask, scores.shape());
  if (mask.dtype() == boolean) return where(mask, scores, -infinity);
  if (mask.dtype() != f32) require_dtype(mask, "mask", dtype);
  return where(mask == -infinity, -infinity, scores + mask);  // the sum alone would keep a score of NaN
}

Attended attend_densely(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options,
                        bool keeps_statistics) {
  const AttentionInputs inputs = AttentionInputs::from(query, key, value, options.enable_gqa);
  const Sparsity sparsity{.triangle = options.is_causal ? 1 : 0};
  const Tensor logits = masked(inputs.scores(options.scale, sparsity), options, query.dtype());
  const Tensor gates = dropout(ones_like(logits), options.dropout_p, true, {options.generator});
  return {inputs.attend(logits, gates, sparsity, keeps_statistics), value.size(-1)};
}

/// A few queries whose heads share a key become the rows of one head, so that each key and value is read once.
Attended attend(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options,
                bool keeps_statistics) {
  constexpr int64_t most_joined_queries = 8;  // more fill a tile by themselves
  auto known_size = [](const Tensor& x, int dim) {
    const ir::Expr size = x.dim() < 3 ? 0 : to_expr(x.size(dim));
    return size.is_constant() ? size.constant() : 0;
  };
  const int64_t queries = known_size(query, -2), heads = known_size(query, -3), shared = known_size(key, -3);
  if (queries == 0 || queries > most_joined_queries || shared == 0 || shared >= heads || heads % shared != 0 ||
      known_size(value, -3) != shared || options.is_causal || !(options.enable_gqa || shared == 1))
    return attend_densely(query, key, value, options, keeps_statistics);

  auto with_heads = [](const Tensor& x, const Shape& sizes) {
    return spliced(x.shape(), x.dim() - 3, x.dim() - 1, sizes);
  };
  auto joined = [&](const Tensor& x) { return reshaped(x, with_heads(x, {shared, heads / shared * queries})); };
  // Errors then show the shapes that the user has passed.
  const Shape rows = AttentionInputs::from(query, key, value, options.enable_gqa).query.shape();
  AttentionOptions own = options;
  if (options.attn_mask)
    own.attn_mask =
        joined(spread_to(*options.attn_mask, spliced(rows, std::ssize(rows) - 1, std::ssize(rows), {key.size(-2)})));
  const auto [all, features] = attend_densely(joined(query), key, value, own, keeps_statistics);
  return {reshaped(all, with_heads(all, {heads, queries})), features};
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  BRAZE_OPERATOR(scaled_dot_product_attention, query, key, value, options);
  Tensor result = attend(query, key, value, options, is_differentiating()).output(query.dtype());
  if (!marks_composites() || options.dropout_p != 0) return result;
  const AttentionInputs inputs = AttentionInputs::from(query, key, value, options.enable_gqa);
  return composite("attention", result,
                   {inputs.query, inputs.key, inputs.value, options.attn_mask, inputs.scale(options.scale)},
                   {options.is_causal ? 1 : 0});
}

std::pair<Tensor, Tensor> attention_with_logsumexp(const Tensor& query, const Tensor& key, const Tensor& value,
                                                   const AttentionOptions& options) {
  BRAZE_OPERATOR(attention_with_logsumexp, query, key, value, options);
  const Attended attended = attend(query, key, value, options, true);
  return {attended.output(query.dtype()), attended.logsumexp()};
}

}  // namespace braze
