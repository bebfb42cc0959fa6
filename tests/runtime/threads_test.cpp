#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <set>
#include <shared_mutex>
#include <thread>

#include "driver/cache/kernel_cache.hpp"
#include "harness/graphs.hpp"
#include "harness/system.hpp"
#include "harness/tensors.hpp"
#include "runtime/host/hot_team.hpp"
#include "runtime/host/parallel.hpp"
#include "runtime/load.hpp"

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

int wrong_calls_on_threads(int calls, const std::function<bool(int thread, int call)>& is_right) {
  std::atomic<int> wrong = 0;
  std::vector<std::future<void>> callers(8);
  for (int thread = 0; thread < std::ssize(callers); ++thread) {
    callers[thread] = std::async(std::launch::async, [&, thread] {
      for (int call = 0; call < calls; ++call) wrong += static_cast<int>(!is_right(thread, call));
    });
  }
  for (auto& caller : callers) caller.get();
  return wrong;
}

/// glibc gives a child's threads the stacks, and so the ids, of those that the fork left behind. TSan takes those for
/// still in use and stops. Larger stacks have to be new.
void enlarge_new_stacks() {
  pthread_attr_t attributes;
  size_t bytes = 0;
  pthread_getattr_default_np(&attributes);
  pthread_attr_getstacksize(&attributes, &bytes);
  pthread_attr_setstacksize(&attributes, 2 * bytes);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

bool holds_in_child(const std::function<bool()>& claim) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);  // a hang is a failure too
    enlarge_new_stacks();
    _exit([&]() noexcept { return claim() ? 0 : 1; }());
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

/// glibc's allocator takes its locks around a fork. That of g++ 12's ASan does not, and would stay locked in the child.
/// So in that build alone, forks fall between the calls of other threads.
class AllocatorGuard {
 public:
  bool use(const std::function<bool()>& work) {
    is_forking_.wait(true);
    const std::shared_lock lock(users_);
    return work();
  }

  bool fork(const std::function<bool()>& work) {
#ifdef __SANITIZE_ADDRESS__
    is_forking_ = true;
    const std::unique_lock lock(users_);
    is_forking_ = false;
    is_forking_.notify_all();
#endif
    return work();
  }

 private:
  std::shared_mutex users_;
  std::atomic<bool> is_forking_ = false;
};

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

TEST_CASE("a thread that is through takes over the pieces of one that is held up", "[threads]") {
  const test::Threads threads(2);
  constexpr int64_t count = 101;
  std::array<std::atomic<int>, count> visits{};
  std::atomic<int64_t> done = 0;
  bz::runtime::balance_in_parallel(2, count, 8, [&](int, int64_t begin, int64_t end) {
    // The first piece ends last, so the rest of its range must be another thread's work.
    while (begin == 0 && done < count - end) std::this_thread::yield();
    for (int64_t item = begin; item < end; ++item) ++visits.at(item);
    done += end - begin;
  });
  CHECK(std::count(visits.begin(), visits.end(), 1) == count);
}

TEST_CASE("a hot team covers each loop once, outlives a failure, and is dismissed by one", "[threads]") {
  constexpr int size = 3;
  bz::runtime::HotTeam team(size);
  std::vector<std::jthread> others;
  for (int thread = 1; thread < size; ++thread) others.emplace_back([&, thread] { team.join(thread, size, {}); });
  std::vector<int> visits(100);
  auto lead = [&] {
    for (const int threads : {3, 2, 8}) {
      bz::runtime::run_in_parallel(threads, std::ssize(visits), [&](int, int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) ++visits[i];
      });
      CHECK_THROWS_AS(
          team.run(threads, 9, [](int thread, int64_t, int64_t) { thread == 1 ? throw std::range_error("") : void(); }),
          std::range_error);
    }
    throw std::domain_error("");
  };
  CHECK_THROWS_AS(team.join(0, size, lead), std::domain_error);
  CHECK(std::ranges::count(visits, 3) == 100);
  CHECK(bz::runtime::HotTeam::current() == nullptr);
}

TEST_CASE("a long plan gives the same bits and errors on hot threads, around routines too", "[threads]") {
  const auto chain = bz::jit([](Tensor x, const Tensor& rows) {
    for (int i = 0; i < 24; ++i) x = i == 11 ? bz::sort(x).values : bz::tanh(bz::matmul(x, x) / 8);
    return bz::index_select(x, 0, rows);
  });
  const Tensor x = test::normal({96, 96});
  auto on = [&](int threads, int64_t row) {
    const test::Threads limit(threads);
    return chain(x, bz::tensor({row}));
  };
  CHECK_ERROR(on(2, 96), "out of bounds");
  CHECK(test::same_bits(on(2, 5), on(1, 5)));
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
  CHECK(wrong_calls_on_threads(200, [&](int thread, int call) {
          return function(bz::full({100}, thread + call)).item<int>() == 200 * (thread + call);
        }) == 0);
  CHECK(function.stats().traces == 1);
  CHECK(function.stats().calls == 1600);
}

TEST_CASE("each signature is compiled once, while other threads call those that are warm", "[threads]") {
  const test::TemporaryCache cache;
  constexpr int signatures = 12;
  const Tensor x = test::make({1, 2, 3});
  const auto function = bz::jit([](const Tensor& t, int factor) { return bz::sum(t * (factor + 700)); });
  CHECK(wrong_calls_on_threads(100, [&](int thread, int call) {
          const int factor = (thread * 5 + call / 4) % signatures;
          return function(x, factor).item<int>() == 6 * (factor + 700);
        }) == 0);
  CHECK(function.stats().traces == signatures);
  CHECK(function.stats().kernels_compiled == signatures);
  CHECK(cache.files(".function").size() == signatures);
}

TEST_CASE("many threads can change a function's sizes, draw, and run operators outside jit", "[threads]") {
  const test::Threads threads(2);
  const auto function = bz::jit([](const Tensor& x) { return bz::sum(x + bz::floor(bz::rand(x.shape())), 0); });
  CHECK(wrong_calls_on_threads(12, [&](int thread, int call) {
          const int64_t size = (int64_t{1} << (7 + call)) + thread % 2;
          return (function(bz::ones({size})) * 2).item<int64_t>() == 2 * size;
        }) == 0);
  CHECK(function.stats().traces == 3);  // two exact sizes, and then a symbolic one
}

TEST_CASE("threads can make and drop functions that share their code", "[threads]") {
  const test::TemporaryCache cache;
  const Tensor x = test::make({1, 2, 3});
  const int64_t before = bz::stats().kernels_compiled;
  CHECK(wrong_calls_on_threads(30, [&](int, int call) {
          const int factor = 900 + call % 3;
          return bz::jit([=](const Tensor& t) { return bz::sum(t * factor); })(x).item<int>() == 6 * factor;
        }) == 0);
  CHECK(bz::stats().kernels_compiled - before == 3);
}

TEST_CASE("the kernels of one program are compiled at the same time", "[threads]") {
  using namespace bz::runtime;
  using namespace bz::driver;
  const test::Threads threads(2);
  const bz::ir::Plan plan =
      test::plan_of(bz::ir::parse("graph g(x: f32[2], y: i64[3]) -> f32[2], i64[3] {\na = neg x : f32[2]\n"
                                  "b = neg y : i64[3]\nreturn a, b\n}"));
  std::atomic<int> compiling = 0;
  std::atomic<int> have_met = 0;
  auto wait_for_the_other = [&] {
    ++compiling;
    for (int patience = 60'000; compiling < 2 && patience > 0; --patience) usleep(1000);
    have_met += static_cast<int>(compiling == 2);
    return KernelRecord();
  };
  Counters counters;
  auto obtain = [&](const bz::ir::Kernel& kernel) {
    obtain_kernel(bz::support::digest(print(kernel)), counters,
                  {.find = [] { return false; }, .load = [](const std::string&) {}, .compile = wait_for_the_other});
    return CpuCode{"", std::make_shared<KernelFunction>()};
  };
  load(std::make_shared<bz::ir::Plan>(plan), bz::cpu, {.cpu_kernel = obtain});
  CHECK(have_met == 2);
}

TEST_CASE("a forked child can run threaded kernels", "[threads]") {
  const test::Threads threads(2);
  const Tensor x = bz::ones({1 << 22});
  REQUIRE(bz::sum(x).item<int>() == 1 << 22);
  CHECK(holds_in_child([&] { return bz::sum(x).item<int>() == 1 << 22; }));
}

TEST_CASE("a child can use a function that other threads were compiling at the fork", "[threads]") {
  const test::TemporaryCache cache;
  const test::Threads threads(2);
  bz::set_log_level("error");  // it retraces on purpose
  const Tensor x = bz::ones({1 << 18}, {bz::i64});
  const auto function = bz::jit([](const Tensor& t, int64_t factor) { return bz::sum(t * factor); });
  auto is_right = [&](int64_t factor) { return function(x, factor).item<int64_t>() == factor << 18; };
  std::atomic<int64_t> next = 2;
  std::atomic<bool> is_done = false;
  AllocatorGuard allocator;
  auto keep_compiling = [&] {
    bool all_right = true;
    while (!is_done) all_right = allocator.use([&] { return is_right(next++); }) && all_right;
    return all_right;
  };
  auto first = std::async(std::launch::async, keep_compiling);
  auto second = std::async(std::launch::async, keep_compiling);
  while (next < 4) std::this_thread::yield();
  auto works_in_child = [&] { return holds_in_child([&] { return is_right(next - 1) && is_right(-2); }); };
  for (int child = 0; child < 10; ++child) CHECK(allocator.fork(works_in_child));
  is_done = true;
  CHECK(first.get());
  CHECK(second.get());
  bz::set_log_level("warn");
}

TEST_CASE("threads may pack and read one constant at once", "[threads]") {
  const Tensor original = test::integers({256, 256}, -3, 3, 0, bz::f32);
  const Tensor x = test::integers({5, 256}, -3, 3, 1, bz::f32);
  const std::array expected{bz::linear(x, original), bz::matmul(x, original), original + 0};
  const auto packed = bz::jit([](const Tensor& rows, const Tensor& w) { return bz::linear(rows, w); });
  const auto turned = bz::jit([](const Tensor& rows, const Tensor& w) { return bz::matmul(rows, w); });
  for (int round = 0; round < 20; ++round) {
    const Tensor fixed = bz::constant(original);
    std::array<Tensor, 3> got;
    {
      const std::jthread a([&] { got[0] = packed(x, fixed); });
      const std::jthread b([&] { got[1] = turned(x, fixed); });
      if (round % 2 == 0) packed(x, fixed);
      got[2] = fixed + 0;
    }
    CHECK(std::ranges::equal(got, expected, test::same_bits));
  }
}
