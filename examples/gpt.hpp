// The model of char_gpt.
#pragma once
#include <braze/braze.hpp>

namespace gpt {

namespace bz = braze;
namespace nn = bz::nn;
using bz::Tensor;

inline constexpr int64_t context = 64, width = 128, heads = 4, layers = 2;

struct Block {
  nn::LayerNorm before_attention{width}, before_mlp{width};
  nn::MultiheadAttention attention{width, heads, {.batch_first = true}};
  nn::Linear up{width, 4 * width}, down{4 * width, width};
  BRAZE_FIELDS(before_attention, before_mlp, attention, up, down)

  Tensor operator()(Tensor x, bool training) const {
    const Tensor normalized = before_attention(x);
    x = x + attention(normalized, normalized, normalized, {.is_causal = true});
    return x + bz::dropout(down(bz::gelu(up(before_mlp(x)))), 0.1, training);
  }
};

struct Gpt {
  nn::Embedding characters, positions{context, width};
  std::array<Block, layers> blocks;
  nn::LayerNorm norm{width};
  nn::Linear head;
  BRAZE_FIELDS(characters, positions, blocks, norm, head)

  explicit Gpt(int64_t alphabet) : characters(alphabet, width), head(width, alphabet) {}

  Tensor operator()(const Tensor& ids, bool training) const {
    Tensor x = characters(ids) + positions(bz::arange(ids.size(-1)));
    for (const Block& block : blocks) x = block(x, training);
    return head(norm(x));
  }
};

}  // namespace gpt
