#include "frontend/attention/parts.hpp"

#include "braze/ops.hpp"

namespace braze::frontend {
namespace {

Tensor for_heads_of(const Tensor& query, const Tensor& x, std::string_view role, bool shares_heads) {
  require_rank(x, role, shares_heads ? 3 : 2);
  require_dtype(x, role, query.dtype());
  if (!shares_heads || x.size(-3) == query.size(-3)) return to_compute_type(x);
  if (x.size(-3) == 0 || query.size(-3) % x.size(-3) != 0) {
    reject("the {} heads of the {} do not divide the {} of the query", show(x.size(-3)), role, show(query.size(-3)));
  }
  return repeat_interleave(to_compute_type(x), query.size(-3) / x.size(-3), -3);
}

Tensor columns(const Tensor& x, const Dim& start, const Dim& count) {
  return copy_of(run_of(x, static_cast<int>(x.dim()) - 1, start, count));
}

}  // namespace

AttentionInputs AttentionInputs::from(const Tensor& query, const Tensor& key, const Tensor& value, bool shares_heads) {
  require_floating_point(query);
  require_rank(query, "query", shares_heads ? 3 : 2);
  const Tensor keys = for_heads_of(query, key, "key", shares_heads);
  const Tensor values = for_heads_of(query, value, "value", shares_heads);
  if (key.size(-1) != query.size(-1) || value.size(-2) != key.size(-2)) {
    reject("the key of shape {} needs the features of the query, {}, and the length of the value, {}",
           show(key.shape()), show(query.shape()), show(value.shape()));
  }
  auto batch_of = [](const Tensor& x) { return part_of(x.shape(), 0, x.dim() - 2); };
  const Shape batch = broadcast_shapes(batch_of(query), broadcast_shapes(batch_of(keys), batch_of(values)));
  auto batched = [&](const Tensor& x) { return spread_to(x, spliced(x.shape(), 0, x.dim() - 2, batch)); };
  return {batched(to_compute_type(query)), batched(keys), batched(values)};
}

Tensor AttentionInputs::scale(std::optional<double> given) const {
  return given ? *given : rsqrt(clamp_min(query.size(-1), 1));
}

Tensor AttentionInputs::scores(std::optional<double> given_scale, const Sparsity& sparsity) const {
  const Tensor factor = scale(given_scale);
  return multiply_matrices(ir::Op::scores, query, transpose(key, -1, -2), sparsity) * factor;
}

Tensor AttentionInputs::attend(const Tensor& logits, const Tensor& gates, const Sparsity& sparsity,
                               bool keeps_statistics) const {
  auto matrices = [&](const Dim& rows, const Dim& columns) {
    return spliced(logits.shape(), logits.dim() - 2, logits.dim(), {rows, columns});
  };
  const Tensor mixed = conform(value, matrices(logits.size(-1), value.size(-1)));
  const Shape shape = matrices(logits.size(-2), value.size(-1) + (keeps_statistics ? ir::attention_statistics : 0));
  const ir::Attributes attributes{.triangle = sparsity.triangle, .block = sparsity.block};
  if (sparsity.block == 0) return emit(ir::Op::attention, {logits, mixed, gates}, logits.dtype(), shape, attributes);
  return emit(ir::Op::attention, {logits, mixed, gates, conform(sparsity.states, logits.shape())}, logits.dtype(),
              shape, attributes);
}

Tensor Attended::output(DType dtype) const { return cast(columns(all, 0, features), dtype); }

Tensor Attended::logsumexp() const {
  // The logarithm of zero would give a masked query a gradient of NaN.
  const Tensor total = squeeze(columns(all, features + 1, 1), -1);
  return max_scores() + log(where(total == 0, 1, total));
}

Tensor Attended::max_scores() const {
  return squeeze(where(columns(all, features + 1, 1) == 0, -infinity, detach(columns(all, features, 1))), -1);
}

}  // namespace braze::frontend
