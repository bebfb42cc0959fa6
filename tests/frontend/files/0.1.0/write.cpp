// Built against Braze 0.1.0, this wrote the files beside it: write FOLDER. They are never written again, since every
// later Braze must open them as they are. release_test.cpp does.
#include <braze/braze.hpp>

namespace bz = braze;
namespace nn = bz::nn;
using bz::Tensor;

namespace {

enum class Phase : uint8_t { warm_up, decay = 200 };

struct Model {
  nn::Conv2d conv{1, 2, {1, 1}, {.stride = {2, 1}}};
  nn::BatchNorm norm{2};
  nn::Embedding embedding{3, 2, {.padding_idx = 1}};
  nn::MultiheadAttention attention{2, 1};
  nn::LayerNorm layer_norm{2};
  nn::Dropout dropout{0.25};
  std::vector<nn::Linear> heads{nn::Linear(2, 2), nn::Linear(2, 1, {.bias = false})};
  BRAZE_FIELDS(conv, norm, embedding, attention, layer_norm, dropout, heads)
};

struct Values {
  int epoch = -3;
  uint64_t seed = UINT64_MAX - 1;
  bool is_done = true;
  Phase phase = Phase::decay;
  float rate = 0.1F;
  double best = 1.0 / 3, worst = std::numeric_limits<double>::infinity();
  std::string note = "\"a\"\n\xc3\xa9";
  std::vector<int> history{4, 5}, none;
  std::optional<double> limit = 2.5, unset;
  std::map<uint64_t, bool> seen{{UINT64_MAX, true}};
  bz::Dim width = 7;
  BRAZE_FIELDS(epoch, seed, is_done, phase, rate, best, worst, note, history, none, limit, unset, seen, width)
};

void write_checkpoints() {
  std::vector<Tensor> tensors;
  for (const auto dtype : {bz::boolean, bz::u8, bz::i8, bz::i16, bz::i32, bz::i64, bz::f16, bz::bf16, bz::f32, bz::f64})
    tensors.push_back(bz::tensor({0, 1, 1, 0, 0, 1}, {2, 3}).to(dtype));
  bz::save("values.safetensors", std::pair(tensors, Values()));
  bz::save("misnamed.npz", bz::tensor({1.0F, 2.0F}));

  Model model;
  bz::optim::AdamW adam(model, {.lr = 0.5});
  bz::optim::SGD sgd(model.heads, {.lr = 0.25, .momentum = 0.5});
  adam.step(model, bz::tree_map([](const Tensor& x) { return bz::ones_like(x); }, model));
  sgd.step(model.heads, bz::tree_map([](const Tensor& x) { return bz::ones_like(x); }, model.heads));
  const bz::Generator random(5);
  bz::rand({3}, {.generator = random});
  bz::save("training.safetensors", std::tie(model, adam, sgd, random));
}

void write_traces() {
  Tensor total = bz::tensor({10.0F, 20.0F});
  const Tensor weight = bz::tensor({1.0F, 2.0F, 3.0F, 4.0F}, {2, 2});
  const bz::Generator random(5);
  const auto step = bz::jit([&](const Tensor& x) {
    total += bz::sum(bz::matmul(x, weight), 0);
    return std::pair(total + 0, bz::rand({2}, {.generator = random}));
  });
  step.save_trace("step.trace", bz::dynamic(bz::ones({3, 2}), 0));

  const auto flow = bz::jit([](const Tensor& x, const Tensor& index, const bz::Dim& k) {
    auto add = [](const Tensor& sum, const Tensor& each) { return std::pair(sum + each, sum); };
    const Tensor before = std::get<1>(bz::scan(add, bz::zeros({}), bz::sort(x).values));
    return bz::cond(bz::sum(x) > 0, [&] { return bz::gather(before, 0, index) * k; }, [&] { return index * 0.5; });
  });
  flow.save_trace("flow.trace", bz::dynamic(bz::ones({4})), bz::tensor<int64_t>({0, 1}), 3);
  const auto attend =
      bz::jit([](const Tensor& x) { return bz::scaled_dot_product_attention(x, x, x, {.is_causal = true}); });
  attend.save_trace("attention.trace", bz::ones({1, 1, 16, 4}));

  // The captures of the first stay beside the second, which has none.
  bz::jit([&](const Tensor& x) { return x + total; }).save_trace("assign.trace", bz::ones({2}));
  Tensor x = bz::ones({2});
  bz::jit([](Tensor& y) { y = y + 1; }).save_trace("assign.trace", x);
}

}  // namespace

int main(int /*argc*/, char** argv) {  // NOLINT(bugprone-exception-escape)
  std::filesystem::current_path(argv[1]);
  bz::manual_seed(0);
  write_checkpoints();
  write_traces();
}
