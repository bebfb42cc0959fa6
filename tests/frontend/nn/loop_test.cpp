// Layers and optimizers in a loop. Their numbers are held to PyTorch's in tests/python/test_from_cpp.py.
#include <sys/resource.h>

#include <cmath>
#include <fstream>

#include "harness/system.hpp"
#include "harness/tensors.hpp"

namespace nn = bz::nn;
using test::make;
using test::normal;

namespace {

struct Network {
  nn::Linear first{6, 16}, last{16, 3};
  nn::BatchNorm norm{16};
  BRAZE_FIELDS(first, last, norm)
};

Tensor loss(const Network& network, const Tensor& x) {
  const Tensor hidden = bz::dropout(bz::relu(network.norm(network.first(x), true)), 0.1);
  return bz::cross_entropy(network.last(hidden), bz::argmax(bz::slice(x, 1, 0, 3), 1));
}

Tensor train(Network& network, bz::optim::AdamW& optimizer, const Tensor& x, const Tensor& rate) {
  auto [value, gradients] = bz::value_and_grad(loss)(network, x);
  bz::optim::clip_grad_norm_(gradients, 1);
  optimizer.step(network, gradients, rate);
  return value;
}

int64_t mapped_pages() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages;
}

int64_t page_faults() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;  // NOLINT(*-union-access)
}

}  // namespace

TEST_CASE("a training step is the same in every mode", "[training]") {
  auto weights_after = [](bool is_jitted) {
    bz::manual_seed(3);
    Network network;
    bz::optim::AdamW optimizer(network);
    const auto step = bz::jit(train, {.dynamic = true});
    for (const int64_t rows : {8, 5, 8}) {
      const Tensor x = normal({rows, 6}, rows);
      is_jitted ? step(network, optimizer, x, 0.01) : train(network, optimizer, x, 0.01);
    }
    CHECK_HOLDS(network.norm.num_batches_tracked, {3});
    return network.last.weight;
  };
  const Tensor want = test::interpret(weights_after, false);
  CHECK_HOLDS(weights_after(false), want, 1e-5);
  CHECK_HOLDS(weights_after(true), want, 1e-5);
}

TEST_CASE("after its first step a loop compiles nothing, and takes no memory from the system", "[steady]") {
  const auto [rows, steps] = GENERATE(std::pair(16, 100'000), std::pair(40'000, 20));
  Network network;
  bz::optim::AdamW optimizer(network);
  const auto step = bz::jit(train);
  const Tensor x = normal({rows, 6});
  const auto first = step(network, optimizer, x, 0.01).item<double>();
  const bz::Stats before = bz::stats();
  const int64_t pages = mapped_pages();
  const int64_t faults = page_faults();
  double last = first;
  for (int done = 1; done < steps; ++done) last = step(network, optimizer, x, 0.03 / std::sqrt(done)).item<double>();
  // A fresh page faults when it is first touched. So a step that took even one would give this many.
  CHECK(page_faults() - faults < std::min(steps, 100) - 1);
  CHECK(mapped_pages() <= pages);
  CHECK(bz::stats().traces == before.traces);
  CHECK(bz::stats().kernels_compiled + bz::stats().kernels_loaded == before.kernels_compiled + before.kernels_loaded);
  CHECK(last < first * 0.8);
}

TEST_CASE("a resumed run equals an unbroken one, bit for bit", "[training]") {
  const test::TemporaryFolder folder;
  std::string text = "\xef\xbb\xbf";
  for (int line = 0; line < 20; ++line) text += "Ein Bär zählt: " + std::to_string(line * line) + "\r\n";
  test::write_file(folder.path() / "text", text);
  auto run = [&](const char* checkpoint, const char* steps, const char* threads) {
    const test::Outcome outcome =
        test::run_program({BRAZE_CHAR_GPT, folder.path() / "text", folder.path() / checkpoint, steps, "Bä"},
                          {std::string("OMP_NUM_THREADS=") + threads, "BRAZE_CACHE_DIR=" + bz::cache_dir().string()});
    CHECK(outcome.status == 0);
    CHECK(outcome.out.starts_with("Bä"));
    return outcome.out;
  };
  const std::string unbroken = run("unbroken", "7", "2");
  CHECK(run("resumed", "3", "2") != unbroken);
  CHECK(run("resumed", "7", "1") == unbroken);
  CHECK((test::read_file(folder.path() / "resumed") == test::read_file(folder.path() / "unbroken")));
}

TEST_CASE("layers start from PyTorch's distributions", "[training]") {
  bz::manual_seed(0);
  auto check_uniform = [](const Tensor& x, double bound) {
    CHECK(bz::amax(bz::abs(x)).item<double>() <= bound);
    CHECK_HOLDS(bz::sqrt(bz::mean(x * x) * 3) / bound, {1}, 0.06);
  };
  const nn::Linear linear(25, 800);
  check_uniform(linear.weight, 0.2);
  check_uniform(linear.bias.value(), 0.2);
  check_uniform(nn::Conv2d(8, 100, {2, 8}, {.groups = 2}).weight, 0.125);
  const nn::MultiheadAttention attention(24, 2);
  check_uniform(attention.in_proj_weight, 0.25);
  CHECK_HOLDS(bz::cat({attention.in_proj_bias.value(), attention.out_proj.bias.value()}), bz::zeros({96}));
  const nn::Embedding embedding(100, 30, {.padding_idx = -1});
  CHECK_HOLDS(bz::sqrt(bz::mean(bz::square(embedding.weight))), {1}, 0.06);
  CHECK_HOLDS(bz::select(embedding.weight, 0, 99), bz::zeros({30}));
  CHECK_HOLDS(nn::BatchNorm(2).running_var, {1, 1});
}

TEST_CASE("weights may not overlap, or be tied after their optimizer was made", "[training]") {
  const Tensor weight = normal({2, 2});
  CHECK_ERROR(bz::optim::SGD(std::pair(weight, bz::transpose(weight, 0, 1))), "SGD", "share their elements");
  std::vector<Tensor> model = bz::unbind(weight);
  bz::optim::Adam optimizer(model);
  model[1] = model[0];
  CHECK_ERROR(optimizer.step(model, model), "Adam", "tied after");
}

TEST_CASE("a parameter counts only the steps in which it has a gradient", "[training]") {
  const test::Mode mode = EACH_MODE;
  Tensor early = make({1});
  Tensor late = make({1});
  bz::optim::Adam optimizer(std::tie(early, late), {.lr = 0.1});
  for (int done = 0; done < 5; ++done) {
    const auto step = [&](const Tensor& g) {
      optimizer.step(std::tie(early, late), std::tuple(g, done < 3 ? Tensor() : g));
    };
    test::run(mode, step, make({2}));
  }
  CHECK_HOLDS(bz::cat({early, late}), {0.5, 0.8}, 1e-6);
}

TEST_CASE("a moving average of weights is kept in place", "[training]") {
  const std::vector<Tensor> average{make({4})};
  const auto follow = [&](const Tensor& x) {
    bz::tree_map([](Tensor& a, const Tensor& b) { a += (b - a) / 2; }, average, std::vector{x});
  };
  test::run(EACH_MODE, follow, make({2}));
  CHECK_HOLDS(average[0], {3});
}

TEST_CASE("Adam keeps its moments in f32 for a model in half precision", "[training]") {
  Tensor weight = make({1}, bz::f16);
  bz::optim::Adam optimizer(weight, {.lr = 0.25});
  optimizer.step(weight, make({1e-4}, bz::f16));
  CHECK_HOLDS(weight, make({0.75}, bz::f16));
}

TEST_CASE("gradients are clipped in place", "[training]") {
  std::vector<Tensor> gradients{make({3}), {}, bz::zeros({0}), make({-4}, bz::f32, {})};
  CHECK_HOLDS(bz::optim::clip_grad_norm_(gradients, 10), {5});
  CHECK_HOLDS(bz::optim::clip_grad_norm_(gradients, 2, test::inf), {4});
  CHECK_HOLDS(gradients[0], {1.5}, 1e-6);
  bz::optim::clip_grad_value_(gradients, 1.75);
  CHECK_HOLDS(gradients[3], {-1.75});
}

TEST_CASE("layers and optimizers refuse what makes no sense", "[training]") {
  CHECK_ERROR(nn::Linear(-1, 2), "Linear");
  CHECK_ERROR(nn::Linear(2, 2, {.dtype = bz::i32}), "Linear");
  CHECK_ERROR(nn::Conv2d(3, 4, 1, {.groups = 2}), "3 and 4 channels");
  CHECK_ERROR(nn::MultiheadAttention(10, 3), "10 features", "3 heads");
  std::vector<Tensor> model{make({1}), make({2, 3})};
  CHECK_ERROR(bz::optim::Adam(model, {.lr = -1}), "Adam", "lr");
  CHECK_ERROR(bz::optim::Adam(model, {.betas = {0.9, 1}}), "betas");
  CHECK_ERROR(bz::optim::SGD(make({1}, bz::i64)), "no floating-point tensor");
  bz::optim::AdamW optimizer(model);
  CHECK_ERROR(optimizer.step(model, {make({1})}), "structure");
  CHECK_ERROR(optimizer.step(model, {make({1}), make({1})}), "[1]", "[2]");
  CHECK_ERROR(optimizer.step(model, model, make({1, 2})), "rate");
  CHECK_HOLDS(model[0], {1});
}
