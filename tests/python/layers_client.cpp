// The C++ side of test_layers.py: layers_client CASE WEIGHTS BATCH. It trains the case from those weights for twenty
// steps, prints the losses, and saves the weights where they were.
#include <braze/braze.hpp>
#include <iomanip>
#include <iostream>

namespace bz = braze;
namespace nn = bz::nn;
namespace optim = bz::optim;
using bz::f64;
using bz::Tensor;

namespace {

constexpr int steps = 20;

Tensor miss(const Tensor& y) { return bz::mean(bz::square(y - 0.5)); }
Tensor miss(const auto& pair) { return miss(pair.first) + miss(pair.second); }

struct Tied {
  nn::Embedding embed{5, 4, {.dtype = f64}};
  nn::Linear middle{4, 4, {.dtype = f64}}, head{4, 5, {.dtype = f64}};
  BRAZE_FIELDS(embed, middle, head)

  Tied() { head.weight = embed.weight; }
  Tensor operator()(const Tensor& ids) const { return head(bz::tanh(middle(embed(ids)))); }
};

struct Run {
  std::string name, weights;
  std::map<std::string, Tensor> batch;

  template <class Model>
  void train(const char* title, Model model, const auto& forward, const auto& make_optimizer,
             const optim::Schedule& rate) const {
    if (name != title) return;
    bz::load(weights, model);
    auto optimizer = make_optimizer(model);
    const auto step = bz::jit([&](const Tensor& lr) {
      auto [value, gradients] = bz::value_and_grad([&](const Model& own) { return miss(forward(own)); })(model);
      optim::clip_grad_norm_(gradients, 0.3);
      optimizer.step(model, gradients, lr);
      return value;
    });
    for (int done = 0; done < steps; ++done) std::cout << step(rate(done)).template item<double>() << ' ';
    bz::save(weights, model);
  }

  void train(const char* title, const auto& model, const auto& forward) const {
    train(
        title, model, forward, [](const auto& own) { return optim::SGD(own, {.momentum = 0.9}); },
        optim::linear(0.1, 1, 0.1));
  }
};

void run_all(const Run& run) {
  const Tensor &x = run.batch.at("x"), &lengths = run.batch.at("lengths"), &ids = run.batch.at("ids");
  const Tensor &h = run.batch.at("h"), &memory = run.batch.at("memory");
  auto plainly = [&](const auto& layer) { return layer(x); };
  auto padded = [&](const auto& layer) { return layer(x, {.lengths = lengths}); };
  run.train("lstm", nn::LSTM(4, 6, {.num_layers = 2, .bidirectional = true, .dtype = f64}), padded);
  run.train("projected", nn::LSTM(4, 6, {.bias = false, .batch_first = true, .proj_size = 2, .dtype = f64}), plainly);
  run.train("gru", nn::GRU(4, 6, {.num_layers = 2, .bidirectional = true, .dtype = f64}),
            [&](const nn::GRU& layer) { return layer(x, {.state = h, .lengths = lengths}); });
  run.train("rnn", nn::RNN(4, 6, {.num_layers = 2, .dtype = f64}), [&](const nn::RNN& layer) { return layer(x[0]); });
  run.train("relu", nn::RNN(4, 6, {.nonlinearity = nn::Nonlinearity::relu, .dtype = f64}), padded);
  run.train("transposed1d",
            nn::ConvTranspose1d(3, 6, 3, {.stride = 2, .padding = 1, .output_padding = 1, .groups = 3, .dtype = f64}),
            plainly);
  run.train("transposed2d", nn::ConvTranspose2d(5, 2, {2, 3}, {.stride = {2, 1}, .dilation = 2, .dtype = f64}),
            plainly);
  run.train("transposed3d", nn::ConvTranspose3d(1, 2, 2, {.bias = false, .dtype = f64}),
            [&](const auto& layer) { return layer(bz::unsqueeze(x, 0)); });
  run.train("encoder", nn::TransformerEncoderLayer(4, 2, {.dim_feedforward = 7, .dtype = f64}), [&](const auto& layer) {
    return layer(x, {.key_padding_mask = bz::arange(5) >= bz::unsqueeze(lengths, 1)});
  });
  run.train("decoder",
            nn::TransformerDecoderLayer(
                4, 2, {.dim_feedforward = 7, .activation = nn::Activation::gelu, .norm_first = true, .dtype = f64}),
            [&](const auto& layer) { return layer(x, memory, {.tgt_is_causal = true}); });

  auto on_ids = [&](const Tied& model) { return model(ids); };
  auto grouped = [](const Tied& model) {
    return optim::AdamW(model, {.weight_decay = 0.3},
                        {{.names = {"*.bias"}, .weight_decay = 0}, {.names = {"head.*"}, .lr_scale = 0.5}});
  };
  run.train("groups", Tied(), on_ids, grouped, optim::one_cycle(0.05, steps));
  run.train(
      "rmsprop", Tied(), on_ids, [](const Tied& model) { return optim::RMSprop(model); },
      optim::cosine(0.01, steps, 0.001));
  auto centered = [](const Tied& model) {
    return optim::RMSprop(model, {.weight_decay = 0.1, .momentum = 0.5, .centered = true});
  };
  run.train("centered", Tied(), on_ids, centered, optim::steps(0.01, 7, 0.5));
}

}  // namespace

int main(int /*argc*/, char** argv) try {
  std::cout << std::setprecision(17);
  run_all({argv[1], argv[2], bz::load(argv[3])});
} catch (const std::exception& error) {
  std::cerr << error.what();
  return 1;
}
