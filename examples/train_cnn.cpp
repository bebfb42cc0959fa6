// Trains a convolutional network on Fashion-MNIST. If it is killed, the same command goes on from its last checkpoint:
//
//     train_cnn CHECKPOINT [STEPS [FOLDER_OF_THE_DATA_SET]]
//
// The data set is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research, under the MIT licence.
#include "command_line.hpp"
#include "idx_file.hpp"

namespace bz = braze;
namespace nn = bz::nn;
using bz::Tensor;

namespace {

constexpr int64_t usual_steps = 2400, batch_size = 128, steps_between_saves = 20;

struct Block {
  nn::Conv2d conv;
  nn::BatchNorm norm;
  BRAZE_FIELDS(conv, norm)

  Block(int64_t inputs, int64_t outputs) : conv(inputs, outputs, 3, {.padding = 1, .bias = false}), norm(outputs) {}
  Tensor operator()(const Tensor& x, bool training) const { return bz::relu(norm(conv(x), training)); }
};

struct Network {
  std::vector<Block> blocks{{1, 32}, {32, 64}, {64, 64}, {64, 128}};
  nn::Linear head{128 * 3 * 3, 10};
  BRAZE_FIELDS(blocks, head)

  Tensor operator()(const Tensor& images, bool training) const {
    Tensor x = bz::max_pool2d(blocks[0](bz::unsqueeze(images, 1) / 255.0, training), 2);
    x = bz::max_pool2d(blocks[2](blocks[1](x, training), training), 2);
    return head(bz::dropout(bz::flatten(bz::max_pool2d(blocks[3](x, training), 2), 1), 0.2, training));
  }
};

/// Mirrors half of the images, and shifts each by up to a pixel.
Tensor augmented(const Tensor& images) {
  const bz::Dim count = images.size(0);
  const Tensor padded = bz::pad(bz::where(bz::rand({count, 1, 1}) < 0.5, bz::flip(images, 2), images), {1, 1, 1, 1});
  auto shifted = [&] { return bz::arange(28) + bz::randint(3, {count, 1}); };
  const Tensor rows = bz::take_along_dim(padded, bz::unsqueeze(shifted(), 2), 1);
  return bz::take_along_dim(rows, bz::unsqueeze(shifted(), 1), 2);
}

Tensor loss(const Network& network, const Tensor& images, const Tensor& labels) {
  return bz::cross_entropy(network(augmented(images), true), labels.to(bz::i64), {.label_smoothing = 0.05});
}

BRAZE_JIT(count_correct, (const Network& network, const Tensor& images, const Tensor& labels)->Tensor) {
  return bz::sum(bz::argmax(network(images, false), 1) == labels);
}

void run(const std::vector<std::string>& arguments) {
  if (arguments.empty()) throw std::runtime_error("usage: train_cnn CHECKPOINT [STEPS [FOLDER_OF_THE_DATA_SET]]");
  const std::filesystem::path checkpoint = arguments[0];
  const int64_t steps = arguments.size() > 1 ? parse_count(arguments[1]) : usual_steps;
  const std::filesystem::path folder = arguments.size() > 2 ? arguments[2] : "/usr/share/datasets/fashion-mnist";
  auto read = [&](const std::string& part) {
    return std::pair(read_idx(folder, part + "-images-idx3-ubyte"), read_idx(folder, part + "-labels-idx1-ubyte"));
  };

  bz::manual_seed(0);
  Network network;
  bz::optim::AdamW optimizer(network, {.weight_decay = 0.05}, {{.names = {"*.norm.*", "*.bias"}, .weight_decay = 0}});
  bz::data::Loader loader(read("train"), {.batch_size = batch_size, .shuffle = true, .drop_last = true});
  bz::Generator random = bz::default_generator();
  int64_t done = 0;
  auto state = std::tie(network, optimizer, loader, random, done);
  if (exists(checkpoint)) bz::load(checkpoint, state);
  std::cerr << nn::summary(network) << "starting at step " << done << '\n';

  const bz::optim::Schedule rate = bz::optim::one_cycle(4e-3, steps, {.pct_start = 0.15});
  const auto step = bz::jit([&](const Tensor& images, const Tensor& labels, const Tensor& lr) {
    const auto [value, gradients] = bz::value_and_grad(loss)(network, images, labels);
    optimizer.step(network, gradients, lr);
    return value;
  });
  for (Progress progress(done, steps); done < steps;) {
    for (const auto& [images, labels] : loader) {
      const Tensor value = step(images, labels, rate(done++));
      if (done % steps_between_saves == 0 || done == steps) bz::save(checkpoint, state);
      progress.show(done, value.item<double>());
      if (done == steps) break;
    }
  }

  int64_t correct = 0, seen = 0;
  for (const auto& [images, labels] : bz::data::Loader(read("t10k"), {.batch_size = 250})) {
    correct += count_correct(network, images, labels).item<int64_t>();
    seen += static_cast<int64_t>(labels.size(0));
  }
  std::cout << "correct: " << correct << " of " << seen << '\n';
}

}  // namespace

int main(int argc, char** argv) { return run_example(argc, argv, run); }
