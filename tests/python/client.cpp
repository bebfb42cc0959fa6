// The C++ side of test_from_cpp.py: client COMMAND ARGUMENT ...
#include <iomanip>
#include <iostream>

#include "workloads.hpp"

namespace bz = braze;
namespace nn = bz::nn;
using bz::Tensor;

namespace {

/// One of each layer, as in the test.
struct Model {
  nn::Conv2d conv{2, 4, {3, 2}, {.stride = {2, 1}, .padding = 1, .groups = 2, .dtype = bz::f64}};
  nn::BatchNorm batch_norm{4, {.dtype = bz::f64}};
  nn::GroupNorm group_norm{2, 4, {.dtype = bz::f64}};
  nn::Conv1d same{4, 8, 3, {.padding = bz::same, .dilation = 2, .bias = false, .dtype = bz::f64}};
  nn::Embedding embedding{5, 8, {.padding_idx = 1, .dtype = bz::f64}};
  nn::MultiheadAttention attention{8, 2, {.dtype = bz::f64}};
  nn::LayerNorm layer_norm{8, {.dtype = bz::f64}};
  nn::RMSNorm rms_norm{8, {.dtype = bz::f64}};
  std::vector<nn::Linear> heads{nn::Linear(8, 3, {.dtype = bz::f64})};
  BRAZE_FIELDS(conv, batch_norm, group_norm, same, embedding, attention, layer_norm, rms_norm, heads)
};

Tensor loss(const Model& model, const Tensor& images, const Tensor& ids) {
  const Tensor features = model.group_norm(bz::relu(model.batch_norm(model.conv(images), true)));
  const Tensor memory = bz::permute(model.same(bz::flatten(features, 2)), {2, 0, 1});
  const Tensor words = model.layer_norm(model.embedding(ids));
  const Tensor own =
      model.attention(words, words, words, {.key_padding_mask = bz::transpose(ids, 0, 1) == 1, .is_causal = true});
  return bz::mean(bz::square(model.heads[0](model.rms_norm(model.attention(own + words, memory, memory))) - 1));
}

template <class Optimizer>
void train(Model& model, Optimizer optimizer, const std::map<std::string, Tensor>& batch) {
  const auto step = bz::jit([&](const Tensor& rate) {
    Model gradients = bz::grad(loss)(model, batch.at("images"), batch.at("ids"));
    bz::optim::clip_grad_norm_(gradients, 0.5);
    optimizer.step(model, gradients, rate);
  });
  for (int done = 0; done < 5; ++done) step(0.05 / (1 + done));
}

void run(const std::vector<std::string>& in) {
  if (in[0] == "copy") return bz::save(in[2], bz::load(in[1]));
  if (in[0] == "compress") return bz::save(in[2], bz::load(in[1]), {.compress = true});
  if (in[0] == "pick") return bz::save(in[2], bz::load(in[1]).at(in[3]));
  if (in[0] == "copy_npy") return bz::save_npy(in[2], bz::load_npy(in[1]));
  if (in[0] == "steps") {
    const Call call = std::ranges::find(workloads(), in[1], &Workload::name)->prepare({}, bz::cpu);
    std::cout << call.explain().temporary_bytes << std::setprecision(9);
    for (int step = 0; step < std::stoi(in[2]); ++step) std::cout << ' ' << call.run().item<double>();
    return;
  }
  Model model;
  bz::load(in[1], model);
  if (in[0] == "convert") return bz::save(in[2], model);
  const auto batch = bz::load(in[2]);
  if (in[0] == "sgd")
    train(model, bz::optim::SGD(model, {.momentum = 0.9, .dampening = 0.2, .weight_decay = 0.1}), batch);
  if (in[0] == "nesterov") train(model, bz::optim::SGD(model, {.momentum = 0.8, .nesterov = true}), batch);
  if (in[0] == "adam") train(model, bz::optim::Adam(model, {.betas = {0.8, 0.9}, .weight_decay = 0.1}), batch);
  if (in[0] == "adamw") train(model, bz::optim::AdamW(model), batch);
  bz::save(in[1], model);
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
