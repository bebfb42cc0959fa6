#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <set>
#include <thread>

#include "runtime/parallel.hpp"
#include "support/tensors.hpp"

using Tensors = std::vector<Tensor>;

namespace {

Tensors order_sensitive(const Tensor& x, const Tensor& index) {
  return {bz::sum(x),
          bz::sum(x, 0),
          bz::var(x, 0),
          bz::softmax(x, 1),
          bz::sum(bz::reshape(x, {3, -1}), 1),
          bz::prod(1 + x / 1000, 0),
          bz::scatter_add(bz::zeros({50, x.size(1)}), 0, index, x),
          bz::scatter(bz::zeros({50}), 0, bz::flatten(index), bz::flatten(x)),
          bz::scatter_add(bz::zeros({50}), 0, bz::flatten(index), bz::flatten(x))};
}

}  // namespace

TEST_CASE("results have the same bits with 1, 2 and 7 threads, and at any alignment", "[threads]") {
  const Tensor x = test::normal({3003, 517});
  const Tensor index = test::integers(x.shape(), 0, 49);
  const Tensor misaligned = bz::reshape(bz::slice(bz::empty({x.numel() + 3}), 0, 3), x.shape()).copy_(x);
  using Program = std::function<Tensors(const Tensor&, const Tensor&)>;
  const Program program = GENERATE(Program(order_sensitive), Program(bz::jit(order_sensitive)),
                                   Program(bz::jit(order_sensitive, {.dynamic = true})));
  auto run = [&](int count, const Tensor& input) {
    const test::Threads threads(count);
    return program(input, index);
  };
  const Tensors expected = run(1, x);
  for (const Tensors& results : {run(2, x), run(7, x), run(7, misaligned)}) {
    for (size_t i = 0; i < expected.size(); ++i) {
      CAPTURE(i);
      CHECK(test::same_bits(results[i], expected[i]));
    }
  }
}

TEST_CASE("small work gets no threads, and large work all of them", "[threads]") {
  const test::Threads threads(7);
  CHECK(bz::runtime::threads_for(10'000, 100) == 1);
  CHECK(bz::runtime::threads_for(100'000'000, 100) == 7);
  CHECK(bz::runtime::threads_for(100'000'000, 3) == 3);

  std::vector<std::thread::id> owners(100);
  bz::runtime::parallel_for(7, 100, [&](int, int64_t begin, int64_t end) {
    std::fill(owners.begin() + begin, owners.begin() + end, std::this_thread::get_id());
  });
  CHECK(std::ranges::count(owners, std::thread::id()) == 0);
  CHECK(std::set(owners.begin(), owners.end()).size() == 7);
  CHECK_ERROR(bz::set_num_threads(0), "at least 1");
}

TEST_CASE("a bad index gives the same error on any number of threads", "[threads]") {
  const Tensor index = test::integers({1'000'000}, 0, 9);
  for (const auto& [position, value] : {std::pair{5, 10}, {400'000, 77}, {600'000, -3}, {999'999, 12}})
    index.data_ptr<int64_t>()[position] = value;
  const test::Threads threads(GENERATE(1, 2, 7));
  const test::Mode mode = EACH_MODE;
  CHECK_ERROR(test::run(
                  mode, [](const Tensor& i) { return bz::gather(bz::ones({10}), 0, i); }, index),
              "gather: index 77 is out of bounds for a dimension of size 10");
  CHECK_ERROR(test::run(
                  mode, [](const Tensor& i) { return bz::scatter_add(bz::zeros({10}), 0, i, 1); }, index),
              "scatter_add: index 77 is out of bounds for a dimension of size 10");
}

TEST_CASE("many threads can call one cold function, which is traced once", "[threads]") {
  const auto function = bz::jit([](const Tensor& x) { return bz::sum(x * 2); });
  std::vector<std::future<int>> callers;
  callers.reserve(8);
  for (int thread = 0; thread < 8; ++thread) {
    callers.push_back(std::async(std::launch::async, [function, thread] {
      int wrong = 0;
      for (int call = 0; call < 200; ++call)
        wrong += static_cast<int>(function(bz::full({100}, thread + call)).item<int>() != 200 * (thread + call));
      return wrong;
    }));
  }
  for (auto& caller : callers) CHECK(caller.get() == 0);
  CHECK(function.stats().traces == 1);
  CHECK(function.stats().calls == 1600);
}

TEST_CASE("a forked child can run threaded kernels", "[threads]") {
  const test::Threads threads(2);
  const Tensor x = bz::ones({1 << 22});
  REQUIRE(bz::sum(x).item<int>() == 1 << 22);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // a hang is a failure too
    _exit(bz::sum(x).item<int>() == 1 << 22 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}
