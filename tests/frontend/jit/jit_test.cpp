#include <sstream>

#include "harness/system.hpp"
#include "harness/tensors.hpp"

using test::make;

namespace {

BRAZE_JIT(decorated, (const Tensor& x, int times)->Tensor) { return x * times; }

Tensor plain_function(const Tensor& x) { return -x; }

}  // namespace

TEST_CASE("functions, lambdas and BRAZE_JIT can be jitted, copied and nested", "[jit]") {
  const bz::Function<Tensor(const Tensor&)> negate = bz::jit(plain_function);
  const auto outer = bz::jit([copy = negate](const Tensor& x) { return copy(decorated(x, 3)); });
  CHECK_HOLDS(outer(make({1, 2})), {-3, -6});
  CHECK(outer.explain(make({1, 2})).kernels.size() == 1);
  CHECK(negate.stats().calls == 0);
  CHECK_HOLDS(bz::Function(negate)(make({1})), {-1});
  CHECK(negate.stats().calls == 1);
  CHECK(decorated.explain(make({1}), 2).trace.find("graph decorated(") != std::string::npos);
  CHECK_ERROR(bz::Function<void()>()(), "is empty");
}

TEST_CASE("a function is traced once for each signature, and says why", "[jit]") {
  const auto function = bz::jit([&](const Tensor& x, const Tensor& by, bool flag, const std::string& text) {
    return flag ? x * by : x + text.size();
  });
  const Tensor x = test::normal({2, 2});
  CHECK(function.explain(x, 0.5, true, "a").cause == "the first call");
  CHECK_HOLDS(function(bz::ones({2, 2}), 4.0, true, "a"), {4, 4, 4, 4});
  CHECK(function.stats().traces == 1);
  CHECK(function.explain(x, 1, true, "a").cause == "argument 1, dtype: weak f64, then weak i64");
  CHECK(function.explain(x, 1, false, "a").cause == "argument 2: 1, then 0");
  CHECK(function.explain(x, 1, false, "a b").cause == "argument 3: a, then \"a b\"");
  CHECK(function.explain(bz::transpose(x, 0, 1), 1, false, "a b").cause ==
        "argument 0: f32[2, 2], then f32[2, 2] strides [1, 2]");
  CHECK(function.explain(x.to(bz::f16), 1, false, "a b").signature ==
        R"((arg0: f16[2, 2], arg1: weak i64[], arg2: 0, arg3: "a b"))");
  function(x, 0.25, true, "a");
  std::ostringstream text;
  text << function.stats();
  CHECK(text.str().starts_with("calls: 2, traces: 6, kernels compiled: "));
}

TEST_CASE("a number argument is a run-time value with a number's precision", "[jit]") {
  const auto function =
      bz::jit([](const Tensor& x, const Tensor& rate) { return std::pair{x * (1 - rate), 1 - rate}; });
  for (const double rate : {0.1, 1 - 1e-12}) {
    const auto [scaled, complement] = function(make({1}), rate);
    CHECK_HOLDS(scaled, make({1 - rate}));
    CHECK(complement.item<double>() == 1 - rate);
    CHECK((make({1}, bz::f16) * complement).dtype() == bz::f16);
  }
  CHECK(function.stats().traces == 1);
}

TEST_CASE("reading a value while tracing is an error", "[jit]") {
  const Tensor x = make({1});
  CHECK_ERROR(bz::jit([](const Tensor& t) { return t * t.item<float>(); })(x), "item: ", "while tracing");
  CHECK_ERROR(bz::jit([](const Tensor& t) { return t.to_vector<float>().size(); })(x), "to_vector: ", "while tracing");
  CHECK_ERROR(bz::jit([](const Tensor& t) { *t.data_ptr<float>() = 0; })(x), "data_ptr: ", "while tracing");
  CHECK_ERROR(bz::jit([](const Tensor& t) { return bz::equal(t, t); })(x), "equal: ", "while tracing");
  CHECK_ERROR(bz::jit([&] { return x.item<int>(); })(), "item: ", "while tracing");
  CHECK_HOLDS(x + 1, {2});
}

TEST_CASE("a traced tensor or size cannot outlive its trace", "[jit]") {
  Tensor leaked;
  CHECK_ERROR(
      bz::jit([&](const Tensor& x) { leaked = x * 2; }, {.name = "leaky", .pure = GENERATE(false, true)})(make({1})),
      "leaky: ", "left in a variable outside");
  CHECK_ERROR(leaked + 1, "add: ", "after its trace");
  CHECK_ERROR(leaked.item<float>(), "item: ", "after its trace");
  CHECK_ERROR(bz::jit(plain_function)(leaked), "after its trace");
  CHECK_ERROR(bz::jit([&](const Tensor& x) { return x * leaked; })(make({1})), "mul: ", "after its trace");

  bz::Dim size;
  auto keep_size = [&](const Tensor& x) { size = x.size(0); };
  bz::jit(keep_size, {.dynamic = true})(make({1, 2}));
  CHECK_HOLDS(bz::zeros({size}), {0, 0});  // it is a plain number by now
  bz::jit(keep_size, {.dynamic = true, .pure = true})(make({1, 2}));
  CHECK_ERROR(bz::zeros({size}), "zeros: ", "outside the trace");
}

TEST_CASE("an exception from the function leaves it usable", "[jit]") {
  bool throws = true;
  const auto function = bz::jit([&](const Tensor& x) { return throws ? throw std::range_error("mine") : x + 1; });
  CHECK_THROWS_AS(function(make({1})), std::range_error);
  throws = false;
  CHECK_HOLDS(function(make({1})), {2});
}

TEST_CASE("a captured tensor stays live", "[jit]") {
  Tensor weight = make({1, 2});
  Tensor other = make({10, 20});
  const bool is_pure = GENERATE(false, true);
  const auto function = bz::jit([&] { return bz::sum(weight); }, {.pure = is_pure});
  CHECK_HOLDS(function(), {3});
  weight *= 2;
  weight.data_ptr<float>()[0] = 0;
  CHECK_HOLDS(function(), {4});
  [](Tensor copy) { const Tensor moved = std::move(copy); }(weight);
  CHECK_HOLDS(function(), {4});
  CHECK(function.stats().traces == 1);

  std::swap(weight, other);
  CHECK_HOLDS(function(), {30});
  const Tensor still_alive = weight;
  weight = make({5});
  CHECK_HOLDS(function(), {5});
  CHECK(function.explain().cause.starts_with(is_pure ? "a captured tensor was replaced"
                                                     : "a captured tensor that `sum` gets"));
}

TEST_CASE("a plan does not keep a captured tensor alive, and notices when it dies", "[jit]") {
  auto memory = std::make_shared<float>(7);
  const std::weak_ptr<float> watch = memory;
  std::optional<Tensor> held = bz::from_blob(memory.get(), {}, {.owner = memory});
  memory.reset();
  const auto function = bz::jit([&] { return held.value() + 1; }, {.pure = GENERATE(false, true)});
  CHECK_HOLDS(function(), {8});
  held.emplace(make({1}));
  CHECK(watch.expired());
  CHECK_HOLDS(function(), {2});
}

TEST_CASE("tensors that a function makes for itself are fresh on every call", "[jit]") {
  const auto outside = std::make_shared<std::array<float, 2>>(std::array<float, 2>{1, 1});
  const auto function = bz::jit([&] {
    Tensor literal = bz::tensor({1.0F, 2.0F});
    Tensor blob = bz::from_blob(outside->data(), {2}, {.owner = outside});
    blob = blob * 1;
    literal += blob;
    return std::pair{literal, bz::tensor({5.0F})};
  });
  auto [sum, five] = function();
  CHECK_HOLDS(sum, {2, 3});
  five *= 0;
  (*outside)[1] = 10;
  CHECK_HOLDS(function().first, {2, 12});
  CHECK_HOLDS(function().second, {5});
  CHECK(function.stats().traces == 1);
}

TEST_CASE("a function can take 600 tensors", "[jit]") {
  std::vector<Tensor> terms;
  terms.reserve(600);
  for (int i = 0; i < 600; ++i) terms.push_back(make({1.0 * i, 1}));
  const auto total = bz::jit([](const std::vector<Tensor>& all) {
    Tensor sum = 0;
    for (const Tensor& term : all) sum = sum + term;
    return sum;
  });
  CHECK_HOLDS(total(terms), {179'700, 600});
}

TEST_CASE("memory with no owner cannot be wrapped inside a trace", "[jit]") {
  const auto function = bz::jit([] {
    std::vector<float> local{1, 2};
    return bz::clone(bz::from_blob(local.data(), {2}));
  });
  CHECK_ERROR(function(), "from_blob: ", "no owner");
}

TEST_CASE("assigning one captured tensor to another is an error, since later calls would not repeat it", "[jit]") {
  Tensor a = make({1});
  Tensor b = make({2});
  const bz::JitOptions options{.pure = GENERATE(false, true)};
  const auto local = bz::jit(
      [&] {
        Tensor chosen = a;
        chosen = b;
        return chosen + a;
      },
      options);
  CHECK_HOLDS(local(), {3});
  CHECK_HOLDS(local(), {3});
  CHECK(local.stats().traces == 1);
  CHECK_ERROR(bz::jit([&] { std::swap(a, b); }, options)(), "left in a variable outside");
  CHECK_ERROR(bz::jit([&] { a = a * 2; }, options)(), "left in a variable outside");
  CHECK_HOLDS(a, {1});
  CHECK_HOLDS(b, {2});
}

TEST_CASE("saving, mapping and computing with captured tensors does not make plans stale, and resizing does", "[jit]") {
  std::vector weights{make({1, 2}), make({3, 4}, bz::f64)};
  const auto total =
      bz::jit([&] { return bz::sum(weights[0]) + bz::sum(weights[1]); }, {.pure = GENERATE(false, true)});
  CHECK_HOLDS(total(), {10});
  const test::TemporaryFolder folder;
  bz::save(folder.path() / "weights", weights);
  total.save_trace(folder.path() / "trace");
  (void)bz::tree_map(bz::clone, weights);
  (void)bz::vjp([](const Tensor& x) { return x * x; }, weights[0]).second(weights[0]);
  bz::expand(weights[0], {3, 2}).fill_(5);
  weights[1].fill_(0);
  CHECK_HOLDS(total(), {10});
  CHECK(total.stats().traces == 1);
  CHECK_ERROR(bz::tree_map(bz::clone, std::tie(weights)), "std::tie");
  bz::tree_map([](Tensor& x) { x.mul_(1); }, std::tie(weights));
  weights[0].resize_({1});
  CHECK_HOLDS(total(), {5});
}

TEST_CASE("passing a captured tensor as an argument does not make plans stale", "[jit]") {
  const Tensor weight = make({2});
  const auto function =
      bz::jit([&](const Tensor& x, int times) { return x * weight * times; }, {.pure = GENERATE(false, true)});
  for (const int times : {1, 2, 1, 2}) CHECK_HOLDS(function(weight, times), {4.0 * times});
  CHECK(function.stats().traces == 2);
}
