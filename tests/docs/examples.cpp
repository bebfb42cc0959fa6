// What each example of the docs takes for granted, and what it should have made. CMakeLists.txt cuts them out.
#include <braze/braze.hpp>
#include <braze/distributed.hpp>
#include <braze/export.hpp>
#include <braze/onnx.hpp>
#include <iostream>
#include <mutex>
#include <source_location>

namespace bz = braze;
using bz::Tensor;

#include "jit_1.inc"
#include "training_1.inc"

namespace {

void expect(bool holds, std::source_location where = std::source_location::current()) {
  if (!holds) throw std::runtime_error("examples.cpp:" + std::to_string(where.line()) + " does not hold");
}

bool is_written(const char* file) { return std::filesystem::file_size(file) > 0 && std::filesystem::remove(file); }

void functions() {
  struct Model {
    bz::nn::Linear layer{784, 10};
    BRAZE_FIELDS(layer)

    Tensor forward(const Tensor& x) const { return layer(x); }
  };
  auto current = std::make_shared<const Model>();
  std::mutex mutex;
  bz::save("model.safetensors", Model());
#include "service_1.inc"
  const Tensor before = forward(*current, bz::ones({3, 784}));
#include "service_2.inc"
  expect(!bz::equal(forward(*current, bz::ones({3, 784})), before) && forward.stats().traces == 1);
  expect(is_written("model.safetensors"));

  const Tensor x = bz::ones({2, 3});
#include "traces_1.inc"
  expect(bz::equal(loaded(x, 2.0), x * 2));
}

void sizes_and_captures() {
  const Tensor x = bz::ones({2});
#include "jit_2.inc"
  expect(total.stats().traces == 3);
#include "jit_3.inc"
  expect(advance.stats().traces == 2 && bz::equal(advance(x), x + 0.125));
}

void operators() {
#include "operators_1.inc"
  expect(sums.to_vector<int>() == std::vector{3, 12} && shares.dtype() == bz::f32);
}

void embedding() {
#include "embedding_1.inc"
}

void training() {
  const Tensor x = bz::rand({8, 784});
  const Tensor labels = bz::arange(8);
#include "training_2.inc"
  const auto before = loss(model, x, labels).item<float>();
  {
#include "training_7.inc"
    expect(is_written("step.json"));
  }
  expect(loss(model, x, labels).item<float>() < before / 10);
#include "training_6.inc"
  expect(is_written("run.safetensors"));
  {
#include "distributed_1.inc"
    expect(is_written("checkpoint.safetensors"));
  }
#include "files_1.inc"
  expect(bz::equal(weights.at("output.weight"), model.output.weight));
  expect(is_written("model.safetensors") && is_written("model.npz"));
#include "onnx_1.inc"
#include "onnx_2.inc"
  expect(bz::allclose(shares, classify(x)) && !gradients.weights.empty());
#include "deployment_1.inc"
  expect(bz::allclose(scores, score(x)) && is_written("classify.onnx") && is_written("score.braze"));
}

void recipes() {
  const Tensor x = bz::rand({8, 784});
  const Tensor labels = bz::arange(8);
  {
#include "training_3.inc"
    const Classifier before = bz::clone(model);
    optimizer.step(model, bz::grad(loss)(model, x, labels), rate(100));
    expect(bz::equal(model.hidden.bias.value(), before.hidden.bias.value()) &&
           !bz::equal(model.output.weight, before.output.weight));
  }
#include "training_4.inc"
  expect(scaler.get_scale().item<float>() >= 32768);
#include "training_5.inc"
  expect(loader.epoch() == 3);
}

void loops_and_vmap() {
  const Tensor w = bz::randn({4, 4});
  const Tensor first = bz::zeros({2, 4});
  const Tensor xs = bz::randn({5, 2, 4});
#include "control_1.inc"
  expect(bz::equal(last, bz::select(states, 0, 4)));
#include "control_2.inc"
  expect(rest.item<float>() == 0.625 && count.item<int>() == 6);

  const Classifier trained;
#include "inference_1.inc"
  const Tensor blank = bz::ones({3, 784});
  expect(bz::allclose(classify(blank), trained.output(bz::relu(trained.hidden(blank))), {.atol = 1e-5}));

#include "inference_2.inc"
  expect(bz::allclose(hidden(blank), bz::relu(bz::linear(blank, bz::dequantize(small))), {.atol = 1e-4}));
#include "inference_3.inc"
  expect(project.explain(blank).temporary_bytes == 0);

  const Classifier model;
  const Tensor images = bz::rand({3, 784});
  const Tensor labels = bz::arange(3);
#include "control_3.inc"
  expect(gradients.output.weight.shape() == bz::Shape{3, 10, 256});
}

void my_kernel(const float* from, float* to) { *to = *from + 5; }

void regions_and_custom_operators() {
  using Block = bz::nn::Linear;
  const struct {
    std::vector<Block> blocks{{4, 2}, {2, 1}};
  } model;
  Tensor x = bz::ones({4});
#include "control_4.inc"

  const auto input = x.item<float>();
#include "control_5.inc"
  expect(results[0].item<float>() == input + 5);
}

void attention() {
  const int length = 200;
  const Tensor slopes = bz::zeros({2});
  const auto [q, k, v] =
      std::array{bz::randn({1, 2, length, 8}), bz::randn({1, 2, length, 8}), bz::ones({1, 2, length, 8})};
#include "control_6.inc"
  expect(bz::amax(bz::abs(y - 1)).item<float>() < 1e-5);
}

void science() {
#include "science_1.inc"
  expect(bz::allclose(bend(points[7]), targets[7]));
}

void on_a_gpu() {
#include "cuda_1.inc"
  expect(y.device() == bz::cuda(0));
}

}  // namespace

int main() try {
  for (void (*page)() : {functions, sizes_and_captures, operators, training, recipes, loops_and_vmap,
                         regions_and_custom_operators, attention, science})
    page();
  if (bz::cuda_device_count() > 0) on_a_gpu();
  embedding();  // last, since it changes the number of threads
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
