// Devices, streams, errors and modes, as a user meets them.
#include <dlpack/dlpack.h>

#include <sstream>
#include <thread>

#include "harness/gpu.hpp"

using test::make;
using test::normal;

namespace {

using test::gpu;

}  // namespace

TEST_CASE("tensors are made on a GPU, moved, read and printed", "[cuda]") {
  const Tensor x = make({1, 2, 3, 4, 5, 6}, bz::f32, {2, 3});
  const Tensor moved = bz::transpose(x, 0, 1).to(gpu);
  CHECK(moved.device() == gpu);
  CHECK(moved.to(gpu).data_ptr() == moved.data_ptr());
  CHECK_HOLDS(bz::transpose(moved, 0, 1).to(bz::cpu), x);
  CHECK(bz::sum(moved).item<int>() == 21);
  CHECK((std::ostringstream() << bz::select(moved, 0, 0)).str() == "tensor([1., 4.], device=cuda(0))");

  for (const Tensor& made :
       {bz::zeros_like(moved), bz::arange(3, {.device = gpu}), bz::empty({0}, {.device = gpu}),
        bz::ones_like(bz::sum(moved)), bz::eye(2, {.device = gpu}), bz::scalar_tensor(2, {.device = gpu})})
    CHECK(made.device() == gpu);
  CHECK(bz::zeros_like(moved, {.device = bz::cpu}).device() == bz::cpu);

  CHECK_HOLDS(bz::zeros({2, 3}).copy_(bz::select(moved, 1, 0)), {1, 2, 3, 1, 2, 3});
  CHECK_HOLDS(bz::zeros({}).copy_(bz::sum(moved)), {21});
  CHECK_HOLDS(bz::zeros({2, 3}, {.device = gpu}).copy_(x), x.to(gpu));
}

TEST_CASE("only numbers mix with a GPU's tensors", "[cuda]") {
  const Tensor here = bz::ones({3}), there = here.to(gpu);
  auto add = bz::jit([](const Tensor& a, const Tensor& b) { return a + b; }, {.name = "add"});
  CHECK_HOLDS(there + bz::full({}, 2.0), {3, 3, 3});
  CHECK_HOLDS(add(there, 2), {3, 3, 3});
  CHECK_HOLDS(add(there, 5), {6, 6, 6});
  CHECK(add(here, 2).device() == bz::cpu);
  CHECK(add.stats().traces == 2);

  CHECK_ERROR(here + there, "add: ", "cpu", "cuda(0)");
  CHECK_ERROR(add(there, here), "add: arg1 is on the CPU", "cuda(0)");
  CHECK_ERROR(bz::jit([](const Tensor& x) { return x.to(bz::cpu); })(there), "one device");
  CHECK_ERROR(bz::jit([](Tensor total, const Tensor& x) { total += bz::sum(x); })(bz::zeros({}), there),
              "cannot write");
  CHECK_ERROR(here.to(bz::cuda(99)), "to: ", "there is no cuda(99)");
  CHECK_ERROR(bz::from_blob(static_cast<char*>(there.data_ptr()) + 1, {1}, bz::f32, {.device = gpu}), "aligned");

  const Tensor made =
      bz::jit([](const Tensor& x) { return x.to(gpu) * bz::tensor({1.0F, 2.0F, 3.0F}) + bz::arange(3); })(here);
  CHECK(made.device() == gpu);
  CHECK_HOLDS(made, {1, 3, 5});
}

TEST_CASE("a failed check stops later writes, and is thrown at the next synchronization", "[cuda]") {
  Tensor target = bz::zeros({3}, {.device = gpu});
  auto pick = bz::jit([](Tensor out, const Tensor& index) { out += bz::index_select(bz::arange(5), 0, index); });
  const Tensor bad = make({1, 7, 9}, bz::i64).to(gpu), good = make({1, 2, 3}, bz::i64).to(gpu);
  pick(target, good);
  pick(target, bad);
  pick(target, good);
  target += 10;
  CHECK_ERROR(bz::synchronize(gpu), "index_select: index 9 is out of bounds", "size 5");
  CHECK_HOLDS(target, {1, 2, 3});
  pick(target, good);
  CHECK_HOLDS(target, {2, 4, 6});

  const Tensor quotient = bz::floor_divide(good, good - 2);
  CHECK_ERROR(quotient.to_vector<int>(), "floor_divide: ", "zero");
  pick(target, bad);
  CHECK_ERROR(bz::synchronize_checks(gpu), "out of bounds");
}

TEST_CASE("work goes to the caller's stream, and DLPack makes the receiver's wait", "[cuda]") {
  const test::GpuStream producer, consumer;
  DLManagedTensor* exported = nullptr;
  Tensor failed;
  {
    const bz::Context context({.stream = producer.get()});
    const Tensor x = bz::arange(5000, {.device = gpu}) * 2;
    exported = bz::to_dlpack(x, {.stream = consumer.get()});
    failed = bz::take(x, x);
  }
  CHECK(exported->dl_tensor.device.device_type == kDLCUDA);
  {
    const bz::Context context({.stream = consumer.get()});
    CHECK(bz::sum(bz::from_dlpack(exported)).item<int64_t>() == int64_t{5000} * 4999);
  }
  const bz::Context context({.stream = producer.get()});
  CHECK_ERROR(bz::synchronize(gpu), "take: ", "9998");
}

TEST_CASE("a plan that is called again and again sees new values, addresses and failures", "[cuda]") {
  auto body = [](const Tensor& x, const Tensor& weights, const Tensor& labels, const Tensor& scale) {
    return bz::cross_entropy(bz::matmul(bz::relu(bz::matmul(x * scale, weights)), weights), labels);
  };
  const auto function = bz::jit(body);
  const Tensor weights = normal({16, 16}) / 4, labels = test::integers({20}, 0, 15);
  const Tensor weights_there = weights.to(gpu);
  Tensor labels_there = labels.to(gpu), input = bz::empty({20, 16}, {.device = gpu});
  for (int step = 0; step < 8; ++step) {
    const Tensor x = normal({20, 16}, step);
    if (step == 5) input = bz::clone(input);
    CHECK_HOLDS(function(input.copy_(x), weights_there, labels_there, 0.5 * step), body(x, weights, labels, 0.5 * step),
                1e-5);
  }
  CHECK_ERROR(function(input, weights_there, labels_there.fill_(16), 1.0).item<float>(), "out of bounds");
}

TEST_CASE("captures are live on a GPU", "[cuda]") {
  double scale = 0;
  Tensor weight;
  const auto f = bz::jit([&](const Tensor& x) {
    return bz::map([&](const Tensor& row) { return row * weight * scale + bz::tensor({static_cast<float>(scale)}); },
                   x);
  });
  const Tensor x = bz::ones({2, 1}, {.device = bz::cuda()});
  for (int round = 0; round < 6; ++round) {
    ++scale;
    weight = bz::full({1}, scale, {.device = bz::cuda()});
    CHECK_HOLDS(f(x), {scale * scale + scale, scale * scale + scale});
  }
  CHECK(f.stats().traces == 2);
}

TEST_CASE("deterministic mode gives the same bits in every call", "[cuda]") {
  auto body = [](const Tensor& x, const Tensor& index) {
    return bz::cat({bz::scatter_add(bz::zeros({7}), 0, index, x), bz::reshape(bz::sum(x.to(bz::f64) / 3), {1})});
  };
  const auto function = bz::jit(body);
  const Tensor x = normal({40'000}).to(gpu), index = test::integers({40'000}, 0, 6).to(gpu);
  const Tensor atomic = function(x, index);
  bz::set_deterministic(true);
  const Tensor first = function(x, index);
  for (int call = 0; call < 4; ++call) CHECK(test::same_bits(function(x, index), first));
  bz::set_deterministic(false);
  CHECK(function.stats().traces == 2);
  CHECK_HOLDS(first, atomic, 1e-4);
}

TEST_CASE("TF32 is off unless it is asked for", "[cuda]") {
  const Tensor x = bz::full({256, 256}, 1 + 0x1p-12, {.device = gpu}), identity = bz::eye(256, {.device = gpu});
  CHECK_HOLDS(bz::matmul(x, identity), x);
  bz::set_allow_tf32(true);
  const Tensor rounded = bz::matmul(x, identity);
  bz::set_allow_tf32(false);
  CHECK_HOLDS(rounded, x, 1e-3);
}

TEST_CASE("the interpreter and BRAZE_CHECK take a GPU's tensors", "[cuda]") {
  auto body = [](const Tensor& x) { return bz::softmax(bz::slice(x, 1, 0, {}, 2).mul_(2), 1); };
  const Tensor x = normal({4, 6}), interpreted = x.to(gpu), checked = x.to(gpu), expected = body(x);
  CHECK_HOLDS(test::interpret(bz::jit(body), interpreted), expected, 1e-6);
  bz::set_check(true);
  CHECK(test::standard_error_of([&] { CHECK_HOLDS(bz::jit(body)(checked), expected, 1e-6); }) == "");
  bz::set_check(false);
  CHECK_HOLDS(interpreted, x);
  CHECK_HOLDS(checked, x);
}

TEST_CASE("threads share a function, each on its own stream", "[cuda]") {
  const auto function = bz::jit([](const Tensor& x) { return bz::sum(bz::matmul(bz::matmul(x, x) + 1, x)); });
  std::array<float, 4> results{};
  {
    std::array<std::jthread, results.size()> threads;
    for (size_t i = 0; i < results.size(); ++i) {
      threads[i] = std::jthread([&, i] {
        const test::GpuStream stream;
        const bz::Context context({.stream = stream.get()});
        for (int call = 0; call < 5; ++call) results[i] = function(bz::full({8, 8}, 1.0 * i).to(gpu)).item<float>();
      });
    }
  }
  for (size_t i = 0; i < results.size(); ++i) CHECK(results[i] == static_cast<float>(512 * i * (8 * i * i + 1)));
}

TEST_CASE("running out of a GPU's memory is an error, after which it works", "[cuda]") {
  CHECK_ERROR(bz::empty({int64_t{1} << 40}, {.device = gpu}), "empty: ", "out of memory");
  CHECK_HOLDS(bz::ones({2}, {.device = gpu}), {1, 1});
}
