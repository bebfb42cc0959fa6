// braze_perplexity FOLDER TOKENS.npy prints a GPT-2's perplexity on the rows of tokens, with weights in each precision.
#include <braze/braze.hpp>
#include <cmath>
#include <iostream>
#include <map>

namespace bz = braze;
using bz::Tensor;

namespace {

using Weights = std::map<std::string, Tensor>;

/// The embedding is the last layer too. The file has the other matrices as [inputs, outputs].
template <class Convert, class Embedding>
double perplexity(const Weights& file, const Tensor& rows, const Convert& convert, const Embedding& words) {
  auto part = [&](const std::string& name) { return file.at("transformer." + name); };
  std::map<std::string, decltype(convert(rows))> matrices;
  for (const auto& [name, weight] : file) {
    if (weight.dim() == 2 && name.starts_with("transformer.h."))
      matrices[name] = bz::constant(convert(bz::transpose(weight, 0, 1)));
  }
  auto affine = [&](const Tensor& x, const std::string& name) {
    return bz::linear(x, matrices.at("transformer." + name + ".weight"), part(name + ".bias"));
  };
  auto norm = [&](const Tensor& x, const std::string& name) {
    return bz::layer_norm(x, {x.size(-1)}, {.weight = part(name + ".weight"), .bias = part(name + ".bias")});
  };
  const auto loss = bz::jit([&](const Tensor& row) {
    const Tensor tokens = bz::slice(row, 0, 0, -1);
    Tensor x = bz::embedding(tokens, words) + bz::slice(part("wpe.weight"), 0, 0, tokens.size(0));
    for (int layer = 0; file.contains("transformer.h." + std::to_string(layer) + ".ln_1.weight"); ++layer) {
      const std::string block = "h." + std::to_string(layer) + ".";
      const Tensor projected = bz::unflatten(affine(norm(x, block + "ln_1"), block + "attn.c_attn"), 1, {3, -1, 64});
      const std::vector<Tensor> in = bz::unbind(bz::permute(projected, {1, 2, 0, 3}));
      const Tensor mixed = bz::scaled_dot_product_attention(in[0], in[1], in[2], {.is_causal = true});
      x = x + affine(bz::flatten(bz::transpose(mixed, 0, 1), 1), block + "attn.c_proj");
      const Tensor wide = affine(norm(x, block + "ln_2"), block + "mlp.c_fc");
      x = x + affine(bz::gelu(wide, {.approximate = bz::Approximate::tanh}), block + "mlp.c_proj");
    }
    return bz::cross_entropy(bz::linear(norm(x, "ln_f"), words), bz::slice(row, 0, 1));
  });
  double total = 0;
  for (const Tensor& row : bz::unbind(rows)) total += loss(row).template item<double>();
  return std::exp(total / static_cast<double>(static_cast<int64_t>(rows.size(0))));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw std::invalid_argument("braze_perplexity FOLDER TOKENS.npy");
    const Weights file = bz::load(argv[1]);
    const Tensor rows = bz::load_npy(argv[2]);
    const Tensor words = bz::constant(file.at("transformer.wte.weight"));
    std::cout << "| `f32` | " << perplexity(file, rows, [](const Tensor& weight) { return weight; }, words) << " | |\n";
    for (const bz::QuantizeOptions options :
         std::initializer_list<bz::QuantizeOptions>{{8}, {8, 0}, {4}, {4, 32, false}}) {
      auto convert = [&](const Tensor& weight) { return bz::quantize(weight, options); };
      std::cout << "| " << options.bits << " bits" << (options.group_size == 0 ? ", by row" : "")
                << (options.symmetric ? "" : ", with offsets") << " | "
                << perplexity(file, rows, convert, bz::constant(convert(words))) << " | "
                << perplexity(file, rows, convert, words) << " |\n";
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
