// Continues a list of token ids greedily, with the weights of distilbert/distilgpt2 or another GPT-2:
//
//     decode_gpt2 FOLDER COUNT ID ...
//
// The folder is the model's, from Hugging Face. One trace serves all positions, and writes one row of each cache in
// place.
#include <braze/braze.hpp>

#include "command_line.hpp"

namespace bz = braze;
using bz::Tensor;

namespace {

constexpr int64_t head_width = 64;  // in every size of GPT-2

class Decoder {
 public:
  explicit Decoder(const std::filesystem::path& path) : weights_(bz::load(path)) {
    const Tensor& positions = weight("wpe.weight");
    for (int layer = 0; find("h." + std::to_string(layer) + ".ln_1.weight") != nullptr; ++layer)
      caches_.push_back(
          bz::zeros({2, positions.size(1) / head_width, positions.size(0), head_width}, {positions.dtype()}));
  }

  int64_t positions() const { return static_cast<int64_t>(weight("wpe.weight").size(0)); }

  /// The likeliest token after this one.
  Tensor next(const Tensor& token, const bz::Dim& position) const {
    Tensor x = bz::embedding(token, weight("wte.weight")) + bz::select(weight("wpe.weight"), 0, position);
    for (size_t layer = 0; layer < caches_.size(); ++layer) {
      const std::string block = "h." + std::to_string(layer) + ".";
      const Tensor mixed = attend(affine(norm(x, block + "ln_1"), block + "attn.c_attn"), caches_[layer], position);
      x = x + affine(mixed, block + "attn.c_proj");
      const Tensor wide = affine(norm(x, block + "ln_2"), block + "mlp.c_fc");
      x = x + affine(bz::gelu(wide, {.approximate = bz::Approximate::tanh}), block + "mlp.c_proj");
    }
    return bz::argmax(bz::linear(norm(x, "ln_f"), weight("wte.weight")));
  }

 private:
  /// The cache is [keys and values, heads, positions, features].
  static Tensor attend(const Tensor& projected, const Tensor& cache, const bz::Dim& position) {
    const Tensor parts = bz::reshape(projected, {3, -1, 1, head_width});
    bz::narrow(cache, 2, position, 1).copy_(bz::slice(parts, 0, 1));
    const std::vector<Tensor> seen = bz::unbind(bz::narrow(cache, 2, 0, position + 1));
    return bz::flatten(bz::scaled_dot_product_attention(bz::select(parts, 0, 0), seen[0], seen[1]));
  }

  Tensor affine(const Tensor& x, const std::string& name) const {
    return bz::matmul(x, weight(name + ".weight")) + weight(name + ".bias");
  }

  Tensor norm(const Tensor& x, const std::string& name) const {
    return bz::layer_norm(x, x.shape(), {.weight = weight(name + ".weight"), .bias = weight(name + ".bias")});
  }

  const Tensor* find(const std::string& name) const {
    auto found = weights_.find(name);
    if (found == weights_.end()) found = weights_.find("transformer." + name);
    return found == weights_.end() ? nullptr : &found->second;
  }

  const Tensor& weight(const std::string& name) const {
    const Tensor* found = find(name);
    if (found == nullptr) throw std::runtime_error("the file has no " + name + ", so it is not a GPT-2");
    return *found;
  }

  std::map<std::string, Tensor> weights_;
  std::vector<Tensor> caches_;
};

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() < 3) throw std::runtime_error("decode_gpt2 FOLDER COUNT ID ...");
  const Decoder decoder(arguments[0]);
  std::vector<int64_t> tokens;
  std::transform(arguments.begin() + 2, arguments.end(), std::back_inserter(tokens), parse_count);
  const int64_t count = parse_count(arguments[1]);
  if (count > decoder.positions() + 1 - std::ssize(tokens))
    throw std::runtime_error("the model has only " + std::to_string(decoder.positions()) + " positions");

  const auto next = bz::jit([&](const Tensor& token, const bz::Dim& position) { return decoder.next(token, position); },
                            {.name = "next_token"});
  const int64_t temporary_bytes = next.explain(tokens[0], 0).temporary_bytes;
  const int64_t steps = std::ssize(tokens) + count - 1;
  const auto start = std::chrono::steady_clock::now();
  for (int64_t position = 0; position < steps; ++position) {
    const auto token = next(tokens[position], position).item<int64_t>();
    if (position + 1 < std::ssize(tokens)) continue;
    tokens.push_back(token);
    std::cout << token << ' ' << std::flush;
  }
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
  std::cout << '\n';
  std::cerr << "traces: " << next.stats().traces << ", temporary bytes: " << temporary_bytes
            << ", ms for each token: " << taken.count() / static_cast<double>(std::max<int64_t>(steps, 1)) << '\n';
}

}  // namespace

int main(int argc, char** argv) { return run_example(argc, argv, run); }
