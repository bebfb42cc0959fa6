// Trains a 784-512-256-10 network on Fashion-MNIST, and saves it after each epoch if it is given a checkpoint:
//
//     train_mlp [FOLDER_OF_THE_DATA_SET [CHECKPOINT]]
//     mpirun -n 2 train_mlp_parallel ...
//
// The second is this file with DATA_PARALLEL defined.
// The data set is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research, under the MIT licence.
#ifdef DATA_PARALLEL
#include <braze/distributed.hpp>
#endif

#include "command_line.hpp"
#include "idx_file.hpp"
#include "mlp.hpp"

namespace bz = braze;
using bz::Tensor;

namespace {

constexpr int64_t epochs = 3, batch = 128;
constexpr double first_rate = 1e-3;

struct Training {
  Network network{};
  bz::optim::AdamW optimizer{network};
  Tensor losses;
  BRAZE_FIELDS(network, optimizer, losses)
};

Tensor loss(const Network& network, const Tensor& images, const Tensor& labels) {
  return bz::cross_entropy(network(images), labels.to(bz::i64));
}

BRAZE_JIT(count_correct, (const Network& network, const Tensor& images, const Tensor& labels)->Tensor) {
  return bz::sum(bz::argmax(network(images), 1) == labels);
}

void run(const std::vector<std::string>& arguments) {
#ifdef DATA_PARALLEL
  const int rank = bz::distributed::get_rank(), ranks = bz::distributed::get_world_size();
  if (batch % ranks != 0) throw std::runtime_error("the number of ranks must divide " + std::to_string(batch));
#else
  const int rank = 0, ranks = 1;
#endif
  const std::filesystem::path folder = arguments.empty() ? "/usr/share/datasets/fashion-mnist" : arguments[0];
  const Tensor images = read_idx(folder, "train-images-idx3-ubyte");
  const Tensor labels = read_idx(folder, "train-labels-idx1-ubyte");
  const int64_t batches = static_cast<int64_t>(images.size(0)) / batch;
  const int64_t steps = epochs * batches;
  bz::manual_seed(0);
  Training training{.losses = bz::zeros({steps})};

  // Picking the batch, both passes and the optimizer are one plan.
  const auto step = bz::jit(
      [&](const Tensor& chosen, const Tensor& rate) {
        auto value_and_gradients = bz::value_and_grad(loss)(training.network, bz::index_select(images, 0, chosen),
                                                            bz::index_select(labels, 0, chosen));
#ifdef DATA_PARALLEL
        value_and_gradients = bz::distributed::average_gradients(value_and_gradients);
#endif
        training.optimizer.step(training.network, value_and_gradients.second, rate);
        return value_and_gradients.first;
      },
      {.name = "train_step"});

  Progress progress(0, steps);
  Tensor order;
  for (int64_t done = 0; done < steps; ++done) {
    if (done % batches == 0) order = bz::randperm(images.size(0));
    const double rate = first_rate * (1 - static_cast<double>(done) / static_cast<double>(steps));
    const Tensor value = step(bz::narrow(order, 0, done % batches * batch + rank * batch / ranks, batch / ranks), rate);
    if (rank != 0) continue;
    bz::select(training.losses, 0, done).copy_(value);
    progress.show(done + 1, value.item<double>());
    if (arguments.size() > 1 && (done + 1) % batches == 0) bz::save(arguments[1], training);
  }
  if (rank != 0) return;

  const Tensor test_labels = read_idx(folder, "t10k-labels-idx1-ubyte");
  const Tensor correct = count_correct(training.network, read_idx(folder, "t10k-images-idx3-ubyte"), test_labels);
  std::cout << "Fashion-MNIST (Zalando Research), by a network after " << epochs << " epochs\n"
            << "traces:      " << step.stats().traces << " for " << steps << " steps\n"
            << "correct:     " << correct.item<int64_t>() << " of " << test_labels.size(0) << '\n';
}

}  // namespace

int main(int argc, char** argv) { return run_example(argc, argv, run); }
