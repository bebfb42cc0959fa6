// What a service uses to keep compiling, and surprises, out of its requests.
#include <future>

#include "driver/executable.hpp"
#include "driver/interpreter/cross_check.hpp"
#include "harness/graphs.hpp"
#include "harness/system.hpp"

using test::make;
using test::occurrences;

namespace {

Tensor row_sums(const Tensor& x) { return bz::sum(x, -1); }

int64_t kernels_of(const auto& function) { return function.stats().kernels_compiled + function.stats().kernels_loaded; }

struct Checking {
  Checking() { bz::set_check(true); }
  Checking(const Checking&) = delete;
  Checking& operator=(const Checking&) = delete;
  ~Checking() { bz::set_check(false); }
};

}  // namespace

TEST_CASE("compile runs nothing, and after freeze a miss is an error", "[jit]") {
  const auto bump = bz::jit([](Tensor x, int64_t by) { x += by; }, {.name = "bump"});
  const Tensor x = make({1, 2});
  bump.compile(x, 5);
  CHECK_HOLDS(x, {1, 2});
  CHECK(bump.stats().calls == 0);

  const auto copy = bump;  // NOLINT(performance-unnecessary-copy-initialization)
  copy.freeze();
  bump(x, 5);
  CHECK_ERROR(bump(x, 6), "bump: the function is frozen", "argument 1: 5, then 6");
  CHECK_ERROR(bump(make({1, 2, 3}), 5), "frozen", "argument 0, dimension 0: 2, then 3");
  CHECK_ERROR(bump.compile(x, 6), "frozen");
  CHECK_HOLDS(x, {6, 7});
  CHECK(bump.stats().traces == 1);
  CHECK_ERROR(bz::jit([&](const Tensor& t) { bump.compile(t, 1); })(x), "compile: ", "inside another");
}

TEST_CASE("a frozen pure function names the size or the capture that turned a call away", "[jit]") {
  Tensor weight = make({2});
  const auto function =
      bz::jit([&](const Tensor& x) { return bz::select(x, 0, 1) * weight; }, {.dynamic = true, .pure = true});
  function.compile(make({1, 2}));
  function.freeze();
  CHECK_HOLDS(function(make({1, 2, 3})), {4});
  CHECK_ERROR(function(make({1})), "frozen", "when dimension 0 of argument 0 is 1");
  weight = make({3});
  CHECK_ERROR(function(make({1, 2})), "frozen", "captured tensor was replaced");
}

TEST_CASE("dynamic marks some dimensions, for that call and those after it", "[jit]") {
  const auto function = bz::jit(row_sums, {.dynamic = GENERATE(std::optional<bool>(), std::optional(false))});
  function(bz::ones({4, 3}));
  const bz::Explanation plan = function.explain(bz::dynamic(bz::ones({4, 3}), 0));
  CHECK(plan.signature == "(arg0: f32[s0, 3])");
  CHECK(plan.cause == "argument 0: f32[4, 3], then f32[s0, 3]");
  for (int64_t n = 0; n < 50; ++n) CHECK_HOLDS(function(bz::ones({n, 3})), std::vector(n, 3.0));
  CHECK(function.stats().traces == 2);
  CHECK(function.explain(bz::ones({4, 5})).signature == "(arg0: f32[s0, 5])");
  CHECK_ERROR(bz::dynamic(bz::ones({2}), 1), "dynamic: dimension 1");
}

TEST_CASE("a symbolic plan has the inner loops of the exact code, and only a large call tunes it", "[jit]") {
  const auto function = bz::jit(row_sums, {.dynamic = true});
  auto code_for = [&](const bz::Shape& shape) { return function.explain(bz::ones(shape)).kernels.at(0).code; };
  function(bz::ones({5, 3}));
  const int64_t kernels = kernels_of(function);
  for (const int64_t n : {0, 1, 50, 10'000}) CHECK(occurrences(code_for({n, 3}), "< 3") == 1);
  const std::string general = code_for({5, 2});
  function(bz::ones({2000, 2}));
  CHECK(kernels_of(function) == kernels);

  CHECK_HOLDS(bz::sum(function(bz::ones({200'000, 2}))), {400'000});
  function.freeze();
  CHECK(code_for({300'000, 2}) != general);
  CHECK(occurrences(code_for({300'000, 2}), "< 2") == 1);
  CHECK(code_for({300'000, 4}) == general);
  CHECK(function.stats().traces == 1);
}

TEST_CASE("many short rows get code for their length, and a few do not", "[jit]") {
  const auto function = bz::jit(row_sums, {.dynamic = true});
  function(bz::ones({5, 700}));
  CHECK(occurrences(function.explain(bz::ones({50'000, 12})).kernels.at(0).code, "< 12") == 1);
  const auto outer =
      bz::jit([](const Tensor& ids) { return bz::unsqueeze(ids, 2) * bz::arange(4096); }, {.dynamic = true});
  outer(bz::ones({8, 700}));
  outer(bz::ones({8, 20}));
  const int64_t kernels = kernels_of(outer);
  outer(bz::ones({8, 21}));
  CHECK(kernels_of(outer) == kernels);
}

TEST_CASE("a batch of 1 against a large matrix is not packed, whatever batch was traced", "[jit]") {
  const Tensor weight = bz::ones({600, 600});
  const auto layer = bz::jit([&](const Tensor& x) { return bz::linear(x, weight); }, {.dynamic = true});
  for (const int64_t batch : {32, 1, 200}) {
    const Tensor x = bz::ones({batch, 600});
    CHECK(occurrences(layer.explain(x).kernels.at(0).code, " @ ") == (batch == 1 ? 0 : 1));
    CHECK_HOLDS(layer(x), std::vector(batch * 600, 600.0));
  }
  CHECK(layer.stats().traces == 1);
}

TEST_CASE("a frozen function compiles nothing at any size", "[jit]") {
  const auto function = bz::jit(row_sums, {.dynamic = true});
  function.compile(bz::ones({5, 3}));
  function.freeze();
  const int64_t kernels = kernels_of(function);
  for (const bz::Shape& shape : {bz::Shape{100'000, 3}, bz::Shape{1, 300'000}, bz::Shape{0, 7}}) {
    CHECK_HOLDS(function(bz::ones(shape)), bz::full({shape[0]}, shape[1], {bz::f32}));
  }
  CHECK(kernels_of(function) == kernels);
}

TEST_CASE("a function that keeps retracing warns once, and keeps a bounded number of plans", "[jit]") {
  const test::Interpreting quickly;
  const auto function = bz::jit([](const Tensor& x, int step) { return x + step; }, {.name = "stepper"});
  const Tensor x = make({1});
  const std::string log = test::standard_error_of([&] {
    for (int step = 0; step < 200; ++step) function(x, step);
  });
  CHECK(occurrences(log, "\n") == 1);
  CHECK(occurrences(log, "stepper has been traced 32 times. The last cause: argument 1: 30, then 31") == 1);
  function(x, 199);
  CHECK(function.stats().traces == 200);
  function(x, 0);
  CHECK(function.stats().traces == 201);
}

TEST_CASE("a Context limits the threads of its own thread, for its own scope", "[threads]") {
  const test::Threads usual(5);
  {
    const bz::Context outer({.threads = 3});
    {
      const bz::Context inner({.threads = 1});
      const bz::Context unchanged({});
      CHECK(bz::get_num_threads() == 1);
    }
    CHECK(bz::get_num_threads() == 3);
    CHECK(std::async(std::launch::async, bz::get_num_threads).get() == 5);
    CHECK_ERROR(bz::Context({.threads = 0}), "Context: ", "at least 1");
  }
  CHECK(bz::get_num_threads() == 5);
}

TEST_CASE("BRAZE_CHECK reports a captured value that has changed, before anything is written", "[jit]") {
  const Checking checking;
  double rate = 0.5;
  std::vector<float> table{1, 2};
  const std::array kept{make({1}), make({2})};
  size_t chosen = 0;
  const auto step =
      bz::jit([&](Tensor x) { x += (bz::sum(bz::tensor(table)) * rate + bz::rand({}) * 0) * kept.at(chosen); },
              {.name = "step", .dynamic = GENERATE(false, true), .pure = true});
  const Tensor x = make({0, 0});
  CHECK(test::standard_error_of([&] { step(x); }).empty());
  rate = 0.500001;
  CHECK_ERROR(step(x), "step: BRAZE_CHECK", "full 0.5 :", "is now", "full 0.500001 :");
  rate = 0.5;
  table[1] = 3;
  CHECK_ERROR(step(x), "BRAZE_CHECK", "from other values");
  table[1] = 2;
  chosen = 1;
  CHECK_ERROR(step(x), "BRAZE_CHECK", "another captured tensor");
  chosen = 0;
  step(x);
  CHECK_HOLDS(x, {3, 3});
  CHECK(step.stats().traces == 1);
}

TEST_CASE("BRAZE_CHECK notices a changed size or view, and allows writes that interleave", "[jit]") {
  const Checking checking;
  int k = 1;
  const bool slices = GENERATE(false, true);
  const auto function =
      bz::jit([&](const Tensor& x) { return slices ? bz::slice(x, 0, 0, k) * 2 : bz::select(x, 0, k); },
              {.dynamic = true, .pure = true});
  const Tensor matrix = bz::ones({4, 2});
  function(matrix);
  k = 2;
  CHECK_ERROR(function(matrix), "BRAZE_CHECK", "has changed");
  const auto bump = bz::jit([](Tensor x, Tensor y) { y += x.add_(1); });
  CHECK(test::standard_error_of([&] { bump(bz::select(matrix, 1, 0), bz::select(matrix, 1, 1)); }).empty());
}

TEST_CASE("BRAZE_CHECK finds a plan that differs from the interpreter, in a result or a write", "[jit]") {
  auto graph = [](const std::string& returned, const std::string& written) {
    return bz::ir::parse("graph g(x: f32[2] strides [2]) -> f32[2] {\nminus = neg x : f32[2]\nwrite x, " + written +
                         "\nreturn " + returned + "\n}\n");
  };
  auto difference_from = [&](const bz::ir::Graph& other) {
    std::array<float, 3> x{0, 7, 3};
    std::array<float, 2> result{};
    const std::array<void*, 2> addresses{x.data(), result.data()};
    bz::runtime::Counters counters;
    return bz::driver::run_beside_interpreter(graph("minus", "minus"), *bz::driver::make_executable(other, counters),
                                              {std::span(addresses).first(1), std::span(addresses).last(1), {}});
  };
  CHECK(!difference_from(graph("minus", "minus")));
  CHECK(difference_from(graph("x", "minus")) ==
        "BRAZE_CHECK: in g, element 1 of result 0 is 3, and -3 in the interpreter");
  CHECK(difference_from(graph("minus", "x")) == "BRAZE_CHECK: in g, element 1 of x is 3, and -3 in the interpreter");
}

TEST_CASE("a frozen function serves the sizes 0 and 1, whatever sizes it was compiled for", "[jit]") {
  const bz::nn::MultiheadAttention by_step(8, 2);
  const bz::nn::MultiheadAttention by_batch(8, 2, {.batch_first = true});
  const std::vector<std::function<Tensor(const Tensor&)>> models{
      [&](const Tensor& x) { return by_step(x, x, x); },
      [&](const Tensor& x) { return by_batch(x, x, x, {.is_causal = true}); },
      [&](const Tensor& x) { return bz::grad([&](const Tensor& y) { return bz::sum(by_batch(y, y, y)); })(x); },
      [](const Tensor& x) { return bz::view(bz::contiguous(bz::transpose(x, 0, 1)), {x.size(0) * x.size(1), 8}) * 2; },
      [](const Tensor& x) { return bz::select(bz::clone(x), 2, 0).fill_(1); },
      [](const Tensor& x) {
        Tensor h = x * 2;
        return h += bz::sum(bz::contiguous(bz::transpose(h, 1, 2)));
      },
  };
  const auto& model = models.at(GENERATE(range(0, 6)));
  const bool is_pure = GENERATE(false, true);
  const auto function = bz::jit(model, {.pure = is_pure});
  function.compile(bz::dynamic(bz::empty({is_pure ? 1 : 3, is_pure ? 1 : 5, 8}), {0, 1}));
  function.freeze();
  for (const int batch : {0, 1, 2}) {
    for (const int length : {0, 1, 7}) {
      const Tensor x = test::normal({batch, length, 8});
      CHECK_HOLDS(function(x), test::interpret(model, x), 1e-5);
    }
  }
}

TEST_CASE("compile adds a plan for the sizes that a slice is clamped to", "[jit]") {
  auto model = [](const Tensor& x) {
    const Tensor pooled = bz::adaptive_avg_pool1d(bz::unsqueeze(bz::pad(x, {1, 0}), 0), 2);
    return bz::cat(
        {bz::slice(x, 0, 2) - bz::slice(x, 0, 0, -2), bz::slice(x, 0, 0, 4), bz::slice(x, 0, -1), bz::flatten(pooled)});
  };
  const auto function = bz::jit(model);
  const Tensor usual = bz::dynamic(test::normal({5}));
  if (GENERATE(false, true)) function(usual);
  function.compile(usual);
  function.freeze();
  for (int length = 0; length < 8; ++length) {
    const Tensor x = test::normal({length});
    CHECK_HOLDS(function(x), test::interpret(model, x), 1e-6);
  }
  CHECK(function.explain(usual).trace.find("min(") == std::string::npos);  // the usual plan has the simple sizes
  CHECK(function.stats().traces == 1);
}

TEST_CASE("a reshape that is a view only at size 1 is one wherever that shows", "[jit]") {
  auto flat = [](const Tensor& x) { return bz::flatten(bz::transpose(x, 0, 1)); };
  const bz::JitOptions options{.dynamic = true, .pure = GENERATE(false, true)};
  const auto writes_copy = bz::jit([&](const Tensor& x) { flat(x).add_(1); }, options);
  const auto writes_source = bz::jit(
      [&](Tensor x) {
        const Tensor copy = flat(x);
        x.add_(1);
        return bz::amax(copy);
      },
      options);
  const auto returns = bz::jit(flat, options);
  for (const int rows : GENERATE(std::vector{1, 2}, std::vector{2, 1})) {
    const double seen = rows == 1 ? 1 : 0;
    const Tensor x = bz::zeros({rows, 3});
    CHECK((returns(x).data_ptr() == x.data_ptr()) == (rows == 1));
    writes_copy(x);
    CHECK_HOLDS(bz::amax(x), {seen});
    CHECK_HOLDS(writes_source(x), {2 * seen});
  }
}
