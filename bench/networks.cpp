// The training steps of networks.py. Those that start with `bf16_` run under Autocast.
#include "inputs.hpp"
#include "workloads.hpp"

namespace {

namespace bz = braze;
using bz::Tensor;
using Weights = std::vector<Tensor>;

constexpr int64_t batch = 32, tokens = 1000, width = 256, length = 35;

/// Hands out a network's weights in order. With `inputs` it draws them.
struct Layers {
  Weights weights{};
  Inputs* inputs = nullptr;
  size_t used = 0;

  Tensor weight(const bz::Shape& shape, double spread, double mean = 0) {
    if (inputs != nullptr) weights.push_back(inputs->normal(shape) * spread + mean);
    return weights[used++];
  }

  Tensor matrix(const bz::Shape& shape) {
    double fan_in = 1;
    for (size_t d = 1; d < shape.size(); ++d) fan_in *= static_cast<double>(shape[d]);
    return weight(shape, 1 / std::sqrt(fan_in));
  }

  Tensor linear(const Tensor& x, int64_t outputs) {
    const Tensor first = matrix({outputs, x.size(-1)});
    return bz::linear(x, first, weight({outputs}, 0.1));
  }

  Tensor normed(const Tensor& x, int64_t outputs, int64_t window, int64_t stride = 1, int64_t groups = 1) {
    const Tensor y = bz::conv2d(x, matrix({outputs, x.size(1) / groups, window, window}),
                                {.stride = stride, .padding = window / 2, .groups = groups});
    return bz::batch_norm(y, {}, {},
                          {.weight = weight({outputs}, 0.1, 1), .bias = weight({outputs}, 0.1), .training = true});
  }
};

int64_t channels_of(const Tensor& x) { return static_cast<int64_t>(x.size(1)); }

Tensor resnet(Layers& make, const Tensor& images) {
  Tensor x = bz::relu(make.normed(images, 64, 3));
  for (const int64_t channels : {64, 64, 128, 128, 256, 256, 512, 512}) {
    const int64_t stride = channels / channels_of(x);
    const Tensor y = make.normed(bz::relu(make.normed(x, channels, 3, stride)), channels, 3);
    x = bz::relu(y + (stride == 1 ? x : make.normed(x, channels, 1, stride)));
  }
  return make.linear(bz::mean(x, {2, 3}), 10);
}

Tensor mobilenet(Layers& make, const Tensor& images) {
  const std::vector<std::array<int64_t, 4>> stages{{1, 16, 1, 1}, {6, 24, 2, 1},  {6, 32, 3, 2}, {6, 64, 4, 2},
                                                   {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};
  Tensor x = bz::relu6(make.normed(images, 32, 3));
  for (const auto& [expansion, channels, blocks, stride] : stages) {
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t wide = channels_of(x) * expansion;
      Tensor y = expansion == 1 ? x : bz::relu6(make.normed(x, wide, 1));
      y = make.normed(bz::relu6(make.normed(y, wide, 3, block == 0 ? stride : 1, wide)), channels, 1);
      x = block == 0 ? y : x + y;
    }
  }
  return make.linear(bz::mean(bz::relu6(make.normed(x, 1280, 1)), {2, 3}), 10);
}

Tensor unet(Layers& make, const Tensor& images) {
  auto twice = [&](const Tensor& y, int64_t channels) {
    return bz::relu(make.normed(bz::relu(make.normed(y, channels, 3)), channels, 3));
  };
  Weights skips;
  Tensor x = images;
  for (const int64_t channels : {16, 32, 64}) x = bz::max_pool2d(skips.emplace_back(twice(x, channels)), 2);
  for (x = twice(x, 128); !skips.empty(); skips.pop_back()) {
    const int64_t channels = channels_of(skips.back());
    const Tensor larger = bz::conv_transpose2d(x, make.matrix({2 * channels, channels, 2, 2}), {.stride = 2});
    x = twice(bz::cat({skips.back(), larger}, 1), channels);
  }
  return bz::conv2d(x, make.matrix({4, 16, 1, 1}));
}

Tensor lstm(Layers& make, const Tensor& words) {
  const Tensor x = bz::embedding(words, make.weight({tokens, width}, 1));
  bz::nn::LSTM layers;
  layers.num_layers = 2;
  for (const std::string layer : {"_l0", "_l1"}) {
    for (const char* name : {"weight_ih", "weight_hh"})
      layers.weights[name + layer] = make.weight({4 * width, width}, 0.05);
    for (const char* name : {"bias_ih", "bias_hh"}) layers.weights[name + layer] = make.weight({4 * width}, 0.05);
  }
  return make.linear(bz::flatten(layers(x).first, 0, 1), tokens);
}

using Network = Tensor (*)(Layers&, const Tensor&);

std::pair<Tensor, Tensor> draw_batch(Network network, Inputs& in) {
  if (network == lstm) return {in.integers(tokens, {length, batch}), in.integers(tokens, {length * batch})};
  if (network == unet) return {in.normal({8, 3, 64, 64}), in.integers(4, {8, 64, 64})};
  return {in.normal({batch, 3, 32, 32}), in.integers(10, {batch})};
}

Call training_step(Network network, bz::DType precision, const bz::JitOptions& options, bz::Device device) {
  Inputs in;
  const auto drawn = draw_batch(network, in);
  Layers first{.inputs = &in};
  network(first, drawn.first);
  auto placed = [&](const Tensor& each) { return each.to(device); };
  const Weights weights = bz::tree_map(placed, first.weights);
  auto loss = [=](const Weights& given, const Tensor& x, const Tensor& labels) {
    const bz::Autocast mixed(precision);
    Layers make{given};
    return bz::cross_entropy(network(make, x), labels);
  };
  auto step = [=, optimizer = bz::optim::SGD(weights, {.momentum = 0.9})](const Tensor& x,
                                                                          const Tensor& labels) mutable {
    const auto [value, gradients] = bz::value_and_grad(loss)(weights, x, labels);
    optimizer.step(weights, gradients);
    return value;
  };
  return bind(options, device, step, {drawn.first, drawn.second});
}

}  // namespace

std::vector<Workload> network_workloads() {
  const std::map<std::string, Network> networks{
      {"resnet_step", resnet}, {"mobilenet_step", mobilenet}, {"unet_step", unet}, {"lstm_step", lstm}};
  std::vector<Workload> all;
  for (const auto& [name, network] : networks) {
    all.push_back({name, std::bind_front(training_step, network, bz::f32)});
    all.push_back({"bf16_" + name, std::bind_front(training_step, network, bz::bf16)});
  }
  return all;
}
