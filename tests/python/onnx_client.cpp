// The C++ side of test_onnx.py: onnx_client MODEL FOLDER [CHECKPOINT]
// It writes FOLDER/model.onnx, and for each of some calls FOLDER/model.N.safetensors with Braze's inputs and outputs.
#include <braze/onnx.hpp>
#include <iostream>

#include "gpt.hpp"
#include "mlp.hpp"

namespace bz = braze;
using bz::Tensor;

namespace {

using Named = std::map<std::string, Tensor>;

struct Folder {
  std::filesystem::path path;
  int calls = 0;

  void add_call(const Named& call) { bz::save(path / ("model." + std::to_string(calls++) + ".safetensors"), call); }

  /// The first dimension is symbolic.
  void add(const std::function<Tensor(const Tensor&)>& body, const std::vector<Tensor>& inputs) {
    const auto function = bz::jit(body, {.name = "a \"name\"\n\xff"});
    bz::export_onnx(path / "model.onnx", function, bz::dynamic(inputs[0], 0));
    for (const Tensor& x : inputs) add_call({{"arg0", x}, {"result0", function(x)}});
  }
};

Tensor flow(const bz::nn::Linear& layer, const Tensor& x) {
  const auto block = bz::region([](const bz::nn::Linear& linear, const Tensor& h) { return bz::tanh(linear(h)); });
  auto cell = [&](const Tensor& h, const Tensor& row) { return std::pair(block(layer, h) + row, h); };
  const Tensor states = bz::scan(cell, bz::zeros({4}), block(layer, block(layer, x))).second;
  const Tensor halved = bz::while_loop([](const Tensor& y) { return bz::sum(bz::abs(y)) > 1; },
                                       [](const Tensor& y) { return y / 2; }, states);
  return bz::cond(bz::sum(x) > 0, [&] { return halved + 1; }, [&] { return -halved; });
}

/// Calls that follow one another, with a `Dim`, a buffer and random numbers.
void add_stateful(Folder& folder) {
  Tensor total = bz::zeros({3});
  const auto step = bz::jit([&](const Tensor& x, const bz::Dim& shift) {
    total += bz::dropout(x, 0.5) + bz::randn({3});
    return total * shift + bz::randint(100, {3});
  });
  bz::manual_seed(7);
  bz::export_onnx(folder.path / "model.onnx", step, bz::ones({3}), 2);
  for (const int shift : {2, -5, 3}) folder.add_call({{"result0", step(bz::ones({3}), shift)}});
}

struct Layers {
  bz::nn::Conv2d conv{3, 4, {3, 3}, {.stride = {2, 1}, .padding = {1, 1}}};
  Tensor up = bz::randn({4, 4, 2, 2}), mean = bz::randn({4}), variance = bz::rand({4}) + 1;
  bz::nn::Linear head{4, 6};
  bz::nn::LayerNorm norm{6};

  Tensor operator()(const Tensor& x) const {
    const Tensor features = bz::max_pool2d(bz::relu(bz::batch_norm(conv(x), mean, variance)), 2);
    const Tensor pooled = bz::adaptive_avg_pool2d(bz::avg_pool2d(bz::conv_transpose2d(features, up), 2), 1);
    return bz::softmax(norm(head(bz::flatten(pooled, 1))), -1);
  }
};

void run(const std::vector<std::string>& in) {
  Folder folder{in[1]};
  if (in[0] == "mlp") {
    std::map<std::string, Network> saved{{"network", {}}};
    bz::load(in[2], saved, {.strict = false});
    const Tensor images = bz::load_npy(folder.path / "images.npy");
    folder.add(saved["network"], {images, bz::narrow(images, 0, 0, 1)});
  } else if (in[0] == "gpt") {
    const gpt::Gpt model(65);
    folder.add([&](const Tensor& ids) { return model(ids, false); },
               {bz::randint(65, {2, gpt::context}), bz::randint(65, {5, gpt::context})});
  } else if (in[0] == "flow") {
    folder.add(std::bind_front(flow, bz::nn::Linear(4, 4)), {bz::rand({5, 4}), -bz::rand({2, 4}), bz::rand({0, 4})});
  } else if (in[0] == "flex") {
    auto alibi = [](const Tensor& score, const Tensor&, const Tensor& head, const Tensor& query, const Tensor& key) {
      return score + 0.1 * head * (key - query);
    };
    auto causal = [](const Tensor&, const Tensor&, const Tensor& query, const Tensor& key) { return query >= key; };
    const bz::BlockMask mask = bz::create_block_mask(causal, 1, 1, 300, 300);
    folder.add([&](const Tensor& x) { return bz::flex_attention(x, x, x, {.score_mod = alibi, .block_mask = mask}); },
               {bz::randn({2, 2, 300, 16}), bz::randn({3, 2, 300, 16})});
  } else if (in[0] == "layers") {
    folder.add(Layers(), {bz::randn({2, 3, 12, 10}), bz::randn({1, 3, 12, 10}), bz::randn({5, 3, 12, 10})});
  } else if (in[0] == "large") {
    const Tensor small = bz::randn({1025});
    const Tensor table = bz::arange(0, 1 << 19, {bz::f32}) + bz::reshape(bz::arange(1025), {-1, 1});
    folder.add([&](const Tensor& ids) { return bz::take(small, ids) * bz::select(bz::embedding(ids, table), 1, -1); },
               {bz::tensor<int64_t>({1024, 0, 7})});
  } else if (in[0] == "stateful") {
    add_stateful(folder);
  } else {
    const bz::CustomOp own = bz::custom_op({.name = "my_kernel", .cpu = [](bz::KernelCall&) {}});
    folder.add([&](const Tensor& x) { return own({x}), x; }, {bz::ones({2})});
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what();
    return 1;
  }
}
