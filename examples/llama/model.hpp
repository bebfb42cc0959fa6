// A decoder of the Llama family, in plain operators. `Weight` is a Tensor or a Quantized.
#pragma once
#include <braze/braze.hpp>
#include <functional>

namespace llama {

namespace bz = braze;
using bz::Tensor;

struct Config {
  int64_t vocabulary, width, hidden_width, layers, heads, key_heads, head_width;
  double epsilon;
  bool ties_embeddings;
  std::vector<double> frequencies;  // of the rotary embedding, one for each pair of features
};

/// Gives the tensor that transformers saves under this name, or nothing if the model has none.
using Source = std::function<std::optional<Tensor>(const std::string& name, const bz::Shape& shape)>;

template <class Weight>
class Model {
 public:
  /// It computes in `dtype`, keeps `convert` of each matrix, and has room for `positions` tokens.
  Model(const Config& config, const Source& find, const std::function<Weight(const Tensor&)>& convert, bz::DType dtype,
        int64_t positions)
      : config_(config), dtype_(dtype) {
    auto require = [&](const std::string& name, const bz::Shape& shape) {
      const std::optional<Tensor> found = find(name + ".weight", shape);
      return found ? *found : throw std::runtime_error("the model has no " + name + ".weight");
    };
    auto matrix = [&](const std::string& name, int64_t outputs, int64_t inputs) {
      return bz::constant(convert(require(name, {outputs, inputs})));
    };
    auto vector = [&](const std::string& name, int64_t length) {
      const std::optional<Tensor> found = find(name, {length});
      return found ? std::optional(bz::constant(found->to(dtype))) : std::nullopt;
    };
    auto gain = [&](const std::string& name) { return bz::constant(require(name, {config.width}).to(dtype)); };
    auto linear = [&](const std::string& name, int64_t outputs, int64_t inputs) {
      return Linear{matrix(name, outputs, inputs), vector(name + ".bias", outputs)};
    };

    const int64_t width = config.width, hidden = config.hidden_width;
    const int64_t queries = config.heads * config.head_width, keys = config.key_heads * config.head_width;
    for (int64_t number = 0; number < config.layers; ++number) {
      const std::string layer = "model.layers." + std::to_string(number);
      const std::string attention = layer + ".self_attn.";
      layers_.push_back({gain(layer + ".input_layernorm"), gain(layer + ".post_attention_layernorm"),
                         vector(attention + "q_norm.weight", config.head_width),
                         vector(attention + "k_norm.weight", config.head_width),
                         linear(attention + "q_proj", queries, width), linear(attention + "k_proj", keys, width),
                         linear(attention + "v_proj", keys, width), linear(attention + "o_proj", width, queries),
                         linear(layer + ".mlp.gate_proj", hidden, width), linear(layer + ".mlp.up_proj", hidden, width),
                         linear(layer + ".mlp.down_proj", width, hidden),
                         bz::zeros({config.key_heads, positions, config.head_width}, {dtype}),
                         bz::zeros({config.key_heads, positions, config.head_width}, {dtype})});
    }
    embeddings_ = matrix("model.embed_tokens", config.vocabulary, width);
    head_ = config.ties_embeddings ? embeddings_ : matrix("lm_head", config.vocabulary, width);
    last_gain_ = gain("model.norm");
    const Tensor angles = bz::outer(bz::arange(positions).to(bz::f32), bz::tensor(config.frequencies).to(bz::f32));
    cosines_ = bz::constant(bz::cos(angles));
    sines_ = bz::constant(bz::sin(angles));
  }

  /// The logits after the last token. Several tokens must be the first, at position 0.
  Tensor operator()(const Tensor& tokens, const bz::Dim& position) const {
    Tensor x = bz::embedding(tokens, embeddings_).to(dtype_);
    for (const Layer& layer : layers_) {
      x = x + attend(layer, normalize(x, layer.first_gain), position);
      const Tensor input = normalize(x, layer.second_gain);
      x = x + layer.down(bz::silu(layer.gate(input)) * layer.up(input));
    }
    return bz::linear(normalize(bz::select(x, 0, -1), last_gain_), head_).to(bz::f32);
  }

 private:
  struct Linear {
    Weight weight;
    std::optional<Tensor> bias;

    Tensor operator()(const Tensor& x) const { return bz::linear(x, weight, bias); }
  };

  struct Layer {
    Tensor first_gain, second_gain;
    std::optional<Tensor> query_gain, key_gain;
    Linear query, key, value, output, gate, up, down;
    Tensor keys, values;  // the cache: [heads, positions, features]
  };

  Tensor normalize(const Tensor& x, const std::optional<Tensor>& gain) const {
    return gain ? bz::rms_norm(x, {x.size(-1)}, {.weight = gain, .eps = config_.epsilon}) : x;
  }

  Tensor rotate(const Tensor& x, const bz::Dim& position) const {
    const Tensor cos = bz::narrow(cosines_, 0, position, x.size(1));
    const Tensor sin = bz::narrow(sines_, 0, position, x.size(1));
    const std::vector<Tensor> halves = bz::chunk(x, 2, -1);
    return bz::cat({halves[0] * cos - halves[1] * sin, halves[1] * cos + halves[0] * sin}, -1).to(dtype_);
  }

  Tensor attend(const Layer& layer, const Tensor& x, const bz::Dim& position) const {
    const bz::Dim count = x.size(0);
    auto heads = [&](const Linear& project) {
      return bz::transpose(bz::unflatten(project(x), 1, {-1, config_.head_width}), 0, 1);
    };
    auto remember = [&](const Tensor& cache, const Tensor& rows) {
      bz::narrow(cache, 1, position, count).copy_(rows);
      return count > 1 ? rows : bz::narrow(cache, 1, 0, position + 1);
    };
    const Tensor queries = rotate(normalize(heads(layer.query), layer.query_gain), position);
    const Tensor keys = remember(layer.keys, rotate(normalize(heads(layer.key), layer.key_gain), position));
    const Tensor values = remember(layer.values, heads(layer.value));
    const Tensor mixed =
        bz::scaled_dot_product_attention(queries, keys, values, {.is_causal = count > 1, .enable_gqa = true});
    return layer.output(bz::flatten(bz::transpose(mixed, 0, 1), 1));
  }

  Config config_;
  bz::DType dtype_;
  std::vector<Layer> layers_;
  Weight embeddings_, head_;
  Tensor last_gain_, cosines_, sines_;
};

/// Calls `use` with a model whose weights are "f32", "bf16", "8" or "4".
template <class Use>
void with_model(const Config& config, const Source& find, const std::string& precision, int64_t positions,
                const Use& use) {
  if (precision == "8" || precision == "4") {
    auto convert = [&](const Tensor& weight) { return bz::quantize(weight, {.bits = std::stoi(precision)}); };
    return use(Model<bz::Quantized>(config, find, convert, bz::f32, positions));
  }
  if (precision != "f32" && precision != "bf16")
    throw std::runtime_error("the precision is f32, bf16, 8 or 4, and not '" + precision + "'");
  const bz::DType dtype = precision == "f32" ? bz::f32 : bz::bf16;
  use(Model<Tensor>(config, find, [&](const Tensor& weight) { return weight.to(dtype); }, dtype, positions));
}

/// Draws from the likeliest tokens that together have a probability of `top_p`.
inline Tensor sample(const Tensor& logits, const Tensor& temperature, const Tensor& top_p) {
  constexpr int64_t shortlist = 512;  // they nearly always suffice, and are far quicker to find than all are to sort
  const Tensor odds = bz::softmax((logits - bz::amax(logits)) / temperature, 0);
  auto draw = [&](const bz::ValuesAndIndices& sorted) {
    const Tensor kept = bz::where(bz::cumsum(sorted.values, 0) - sorted.values < top_p, sorted.values, 0);
    return bz::gather(sorted.indices, 0, bz::multinomial(kept, 1));
  };
  const bz::ValuesAndIndices best = bz::topk(odds, std::min(shortlist, static_cast<int64_t>(odds.size(0))));
  return bz::cond(
      bz::sum(best.values) >= top_p, [&] { return draw(best); },
      [&] { return draw(bz::sort(odds, 0, {.descending = true})); });
}

}  // namespace llama
