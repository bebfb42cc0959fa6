// The time to warm a 12-layer encoder up for 12 shapes. Run it twice, for an empty cache and for a full one.
#include <braze/braze.hpp>
#include <chrono>
#include <cstdio>

namespace {

namespace bz = braze;
using bz::Tensor;

constexpr int64_t width = 384, heads = 12;

struct Layer {
  bz::nn::MultiheadAttention attention{width, heads, {.batch_first = true}};
  bz::nn::Linear up{width, 4 * width}, down{4 * width, width};
  bz::nn::LayerNorm first{{width}}, second{{width}};
  BRAZE_FIELDS(attention, up, down, first, second)
};

Tensor encode(const std::vector<Layer>& layers, Tensor x) {
  for (const Layer& layer : layers) {
    x = layer.first(x + layer.attention(x, x, x));
    x = layer.second(x + layer.down(bz::gelu(layer.up(x))));
  }
  return x;
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  const std::vector<Layer> layers(12);
  for (const auto& [sizes, dynamic] :
       {std::pair<const char*, std::optional<bool>>{"default", {}}, {"symbolic", true}, {"exact", false}}) {
    const auto function = bz::jit(encode, {.dynamic = dynamic});
    const auto start = std::chrono::steady_clock::now();
    for (const int64_t batch : {1, 4, 16}) {
      for (const int64_t length : {16, 64, 128, 512}) function.compile(layers, bz::empty({batch, length, width}));
    }
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    std::printf("%-8s %6.2f s, %ld traces, %ld kernels compiled\n", sizes, seconds.count(), function.stats().traces,
                function.stats().kernels_compiled);
  }
}
