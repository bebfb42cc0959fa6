#include "importer/operators/operators.hpp"

namespace braze::importer {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// [batch, heads, length, features]
Tensor in_heads(const Call& c, size_t input, const char* heads) {
  Tensor x = c[input];
  require_rank(x, "input", 3, 4);
  if (x.dim() == 4) return x;
  const Dim count = c.integer(heads);
  return transpose(unflatten(x, 2, {count, x.size(2) / count}), 1, 2);
}

Tensor like_first_input(const Call& c, const Tensor& x) { return c[0].dim() == 4 ? x : flatten(transpose(x, 1, 2), 2); }

/// What to add to the scores, or nothing.
std::optional<Tensor> bias_of(const Call& c, const Dim& queries, const Dim& keys, DType dtype) {
  constexpr size_t mask = 3, past = 4, lengths = 6;  // among the inputs
  std::optional<Tensor> bias;
  auto allow = [&](const Tensor& is_allowed) {
    bias = where(is_allowed, bias.value_or(zeros({}, c.as(dtype))), -infinity);
  };
  if (c.has(mask)) {
    const Tensor given = c[mask];
    if (given.dtype() == boolean) allow(given);
    bias = pad(bias.value_or(given.to(dtype)), {0, keys - given.size(-1)}, {.value = -infinity});
  }
  const Tensor key = c.range(keys);
  Tensor query = unsqueeze(c.range(queries), 1);  // its place among the keys
  if (c.has(past)) query = query + c[past].size(2);
  if (c.has(lengths)) {
    query = query + along(c[lengths], 0, 4) - queries;
    allow(key < along(c[lengths], 0, 4));
  }
  if (c.flag("is_causal")) allow(key <= query);
  if (const int64_t reach = c.integer("left_window_size", -1); reach >= 0) allow(query - key <= reach);
  if (const int64_t reach = c.integer("right_window_size", -1); reach >= 0) allow(key - query <= reach);
  return bias;
}

Results attend(const Call& c) {
  const Tensor query = in_heads(c, 0, "q_num_heads");
  auto with_past = [&](size_t input) {
    const Tensor fresh = in_heads(c, input, "kv_num_heads");
    return c.has(input + 3) ? cat({c[input + 3], fresh}, 2) : fresh;
  };
  const Tensor key = with_past(1), value = with_past(2);
  const double cap = c.real("softcap", 0);
  AttentionOptions options{.scale = c.has("scale") ? std::optional(c.real("scale", 0)) : std::nullopt,
                           .enable_gqa = true};
  if (cap == 0 && !c.wants(3)) {
    const bool has_window = c.integer("left_window_size", -1) >= 0 || c.integer("right_window_size", -1) >= 0;
    options.is_causal = c.flag("is_causal") && !has_window && !c.has(3) && !c.has(4) && !c.has(6);
    if (!options.is_causal) options.attn_mask = bias_of(c, query.size(2), key.size(2), query.dtype());
    return {like_first_input(c, scaled_dot_product_attention(query, key, value.to(query.dtype()), options)), key,
            value};
  }

  auto for_each_head = [&](const Tensor& x) { return repeat_interleave(widened(x), query.size(1) / x.size(1), 1); };
  const Tensor scale = options.scale ? Tensor(*options.scale) : rsqrt(query.size(3));
  Tensors stages{matmul(widened(query), transpose(for_each_head(key), 2, 3)) * scale};
  stages.push_back(cap == 0 ? stages[0] : tanh(stages[0] / cap) * cap);
  const std::optional<Tensor> bias = bias_of(c, query.size(2), key.size(2), stages[0].dtype());
  stages.push_back(bias ? stages[1] + *bias : stages[1]);
  stages.push_back(bias ? where(all(*bias == -infinity, -1, {true}), 0, softmax(stages[2], -1))
                        : softmax(stages[2], -1));
  const Tensor result = matmul(stages[3], for_each_head(value).to(stages[3].dtype()));
  const Tensor& shown = stages[Call::wrap_axis(c.integer("qk_matmul_output_mode", 0), std::ssize(stages))];
  return {like_first_input(c, result).to(query.dtype()), key, value, shown.to(query.dtype())};
}

Results rotary_embedding(const Call& c) {
  const Tensor x = widened(in_heads(c, 0, "num_heads"));
  const Dim rotated = c.integer("rotary_embedding_dim", 0) > 0 ? c.integer("rotary_embedding_dim") : x.size(3);
  auto table = [&](size_t input) { return unsqueeze(widened(c.has(3) ? embedding(c[3], c[input]) : c[input]), 1); };
  const Tensor cosine = table(1), sine = table(2);
  const int64_t axis = c.flag("interleaved") ? -1 : -2;  // of the two in a pair
  const Tensors pair =
      unbind(unflatten(narrow(x, 3, 0, rotated), 3, axis == -1 ? Shape{rotated / 2, 2} : Shape{2, rotated / 2}), axis);
  const Tensor turned = flatten(stack({cosine * pair[0] - sine * pair[1], sine * pair[0] + cosine * pair[1]}, axis), 3);
  return like_first_input(c, cat({turned, narrow(x, 3, rotated, x.size(3) - rotated)}, 3)).to(c[0].dtype());
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", attend},
      {"RotaryEmbedding", rotary_embedding},
  };
}

}  // namespace braze::importer
