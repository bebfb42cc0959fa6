// The seeds are fixed, so these always pass or always fail. Each bound is one that a right generator would break about
// once in a million seeds.
#include <algorithm>
#include <cmath>
#include <future>
#include <map>
#include <numeric>
#include <set>

#include "harness/tensors.hpp"
#include "ir/graph/scalar.hpp"

using test::make;

namespace {

constexpr int64_t draws = 200'000;
constexpr double most_deviations = 5;

/// Kolmogorov and Smirnov's test.
void check_distribution(const Tensor& sample, double (*cumulative)(double)) {
  std::vector<double> values = sample.to_vector<double>();
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  double distance = 0;
  for (size_t i = 0; i < values.size(); ++i)
    distance = std::max(distance, std::abs(cumulative(values[i]) - (i + 0.5) / count));
  CHECK(distance * std::sqrt(count) < 2.7);
}

/// Each whole number from 0 comes as often as its chance says, and no other comes at all.
void check_chances(const Tensor& sample, const std::vector<double>& chances) {
  std::vector<double> counts(chances.size());
  for (const int64_t value : sample.to_vector<int64_t>()) ++counts.at(value);
  const auto total = static_cast<double>(sample.numel());
  for (size_t i = 0; i < chances.size(); ++i) {
    CAPTURE(i);
    CHECK(std::abs(counts[i] - total * chances[i]) <=
          most_deviations * std::sqrt(total * chances[i] * (1 - chances[i])));
  }
}

void check_independent(const Tensor& a, const Tensor& b) {
  auto standard = [](const Tensor& x) { return (x - bz::mean(x)) / bz::std(x); };
  CHECK(std::abs(bz::mean(standard(a) * standard(b)).item<double>()) * std::sqrt(static_cast<double>(a.numel())) <
        most_deviations);
}

}  // namespace

TEST_CASE("philox gives the known answers of Philox4x32-10", "[distributions]") {
  auto philox = [](uint64_t key, uint64_t stream, uint64_t position) {
    auto word = [](uint64_t bits) { return bz::ir::Scalar::from_integer(static_cast<int64_t>(bits), bz::i64); };
    return bz::ir::apply(bz::ir::Op::philox, std::array{word(key), word(stream), word(position)}, bz::i64)
        .stored_bits();
  };
  CHECK(philox(0, 0, 0) == 0xe169c58d'6627e8d5);
  CHECK(philox(-1, -1, -1) == 0x41c83b0e'408f276d);
  CHECK(philox(0x299f31d0'a4093822, 0x03707344'13198a2e, 0x85a308d3'243f6a88) == 0x94fdcceb'd16cfe09);
}

TEST_CASE("rand is uniform and randn is normal", "[distributions]") {
  bz::manual_seed(1);
  const bz::DType dtype = GENERATE(bz::f32, bz::f64);
  const Tensor uniform = bz::rand({draws}, {.dtype = dtype});
  const Tensor normal = bz::randn_like(uniform);
  CHECK(normal.dtype() == dtype);
  check_distribution(uniform, [](double x) { return x; });
  check_distribution(normal, [](double x) { return std::erfc(-x / std::sqrt(2)) / 2; });
  check_chances(bz::abs(bz::randn({20 * draws}, {.dtype = dtype})) > 4, {1 - 6.334e-5, 6.334e-5});
  check_independent(uniform, normal);
  check_independent(uniform, bz::rand_like(uniform));
  check_independent(uniform, bz::roll(uniform, 1));
  check_independent(bz::square(normal), bz::square(bz::roll(normal, 1)));
}

TEST_CASE("16-bit uniform numbers never round up to 1", "[distributions]") {
  bz::manual_seed(2);
  check_chances(bz::rand({draws}, {.dtype = bz::bf16}) * 256, std::vector(256, 1.0 / 256));
  CHECK(bz::amax(bz::rand({draws}, {.dtype = bz::f16})).item<double>() == 1 - 0x1p-11);
}

TEST_CASE("randint is even over narrow and wide ranges", "[distributions]") {
  bz::manual_seed(3);
  check_chances(bz::randint(7, {draws}), std::vector(7, 1.0 / 7));
  check_chances(bz::randint_like(bz::empty({draws}, {bz::i8}), -128, 128).to(bz::i64) + 128,
                std::vector(256, 1.0 / 256));
  // Over three quarters of i64, a remainder would favour the low third, and a scaled fraction every third number.
  constexpr int64_t quarter = int64_t{1} << 62;
  const Tensor wide = bz::randint(std::numeric_limits<int64_t>::min(), quarter, {draws});
  check_chances(bz::floor_divide(wide, quarter) + 2, std::vector(3, 1.0 / 3));
  check_chances(wide % 3, std::vector(3, 1.0 / 3));
}

TEST_CASE("randperm gives every order equally often", "[distributions]") {
  bz::manual_seed(4);
  CHECK_HOLDS(bz::sort(bz::randperm(1000)).values, bz::arange(1000));
  const auto shuffle = bz::jit([] { return bz::randperm(3); });
  std::vector<double> codes;
  for (int i = 0; i < 6000; ++i) {
    const std::vector<int> order = shuffle().to_vector<int>();
    codes.push_back(2 * order[0] + (order[1] < order[2] ? 0 : 1));
  }
  check_chances(make(codes), std::vector(6, 1.0 / 6));
}

TEST_CASE("bernoulli, dropout and multinomial follow their chances", "[distributions]") {
  bz::manual_seed(5);
  for (const double p : {0.0, 0.03, 0.5, 1.0}) {
    check_chances(bz::bernoulli(bz::full({draws}, p)), {1 - p, p});
    const Tensor dropped = bz::dropout(bz::ones({draws}), p);
    check_chances(dropped != 0, {p, 1 - p});
    CHECK(bz::amax(dropped).item<float>() == static_cast<float>(p == 1 ? 0 : 1 / (1 - p)));
  }
  const Tensor weights = make({0, 1, 0, 3, 6, 0});
  const std::vector chances{0.0, 0.1, 0.0, 0.3, 0.6, 0.0};
  check_chances(bz::multinomial(weights, draws, {.replacement = true}), chances);
  const Tensor rows = bz::expand(weights, {draws, 6});
  check_chances(bz::multinomial(rows, 1), chances);
  const Tensor pairs = bz::multinomial(rows, 2);
  check_chances(bz::select(pairs, 1, 0), chances);
  check_chances(bz::select(pairs, 1, 1),
                {0, 0.03 / 0.7 + 0.06 / 0.4, 0, 0.03 / 0.9 + 0.18 / 0.4, 0.06 / 0.9 + 0.18 / 0.7, 0});
  CHECK(bz::all(bz::select(pairs, 1, 0) != bz::select(pairs, 1, 1)).item<bool>());
}

TEST_CASE("a seed gives the same numbers in every mode and at any thread count", "[distributions]") {
  auto body = [](const Tensor& x) {
    return std::vector{bz::rand_like(x),        bz::dropout(x, 0.25), bz::randint(1000, x.shape()),
                       bz::randperm(x.numel()), bz::bernoulli(x / 2), bz::multinomial(bz::ones({5}), 3),
                       bz::randn_like(x)};
  };
  const Tensor x = bz::ones(GENERATE(bz::Shape{}, bz::Shape{0, 3}, bz::Shape{301, 67}));
  bz::manual_seed(6);
  const std::vector<Tensor> expected = body(x);
  const Tensor next = bz::rand({});
  const test::Threads threads(GENERATE(1, 7));
  bz::manual_seed(6);
  const std::vector<Tensor> got = test::run(EACH_MODE, body, x);
  for (size_t i = 0; i < got.size(); ++i) CHECK_HOLDS(got[i], expected[i], i + 1 < got.size() ? 0 : 1e-6);
  CHECK_HOLDS(bz::rand({}), next);
}

TEST_CASE("random numbers fuse, and are drawn once however often they are used", "[distributions]") {
  const auto noisy = bz::jit([](const Tensor& x) { return bz::relu(bz::dropout(x) + bz::randn_like(x)); });
  CHECK(noisy.explain(bz::ones({100, 50})).kernels.size() == 1);
  CHECK(noisy.explain(bz::ones({100, 50})).temporary_bytes == 0);

  const auto twice = bz::jit([](const Tensor& x) {
    const Tensor y = bz::dropout(x);
    return std::array{y, bz::transpose(bz::contiguous(bz::transpose(y, 0, 1)), 0, 1), bz::sum(y), bz::dropout(x)};
  });
  const auto [y, again, total, other] = twice(bz::ones({100, 50}));
  CHECK_HOLDS(again, y);
  CHECK_HOLDS(total, bz::sum(y));
  CHECK(!bz::equal(other, y));
}

TEST_CASE("a generator is live, whether captured, passed, seeded or made in the function", "[distributions]") {
  bz::Generator reference(7);
  const Tensor first = bz::rand({4}, {reference});
  const Tensor saved = reference.get_state();
  const Tensor second = bz::rand({4}, {reference});

  bz::Generator own(7);
  const auto captured = bz::jit([&] { return bz::rand({4}, {own}); });
  const auto passed = bz::jit([](const bz::Generator& generator) { return bz::rand({4}, {generator}); });
  captured.compile();
  CHECK_HOLDS(captured(), first);
  CHECK_HOLDS(passed(own), second);
  CHECK_HOLDS(passed(bz::Generator(7)), first);
  own.set_state(saved);
  CHECK_HOLDS(captured(), second);
  CHECK(captured.stats().traces + passed.stats().traces == 2);
  own = bz::Generator(7);
  CHECK_HOLDS(captured(), first);

  const auto seeded = bz::jit([] {
    bz::rand({2});
    bz::manual_seed(7);
    return bz::rand({4}) + bz::rand({4}, {bz::Generator(7)});
  });
  for (int call = 0; call < 2; ++call) CHECK_HOLDS(seeded(), first * 2);
  CHECK_HOLDS(bz::rand({4}), second);
}

TEST_CASE("one generator that a function reaches in two ways draws in the order of the code", "[distributions]") {
  bz::Generator shared(1);
  auto body = [&](const bz::Generator& given) {
    return bz::cat({bz::rand({1}, {given}), bz::rand({1}, {shared}), bz::rand({1}, {given})});
  };
  const Tensor expected = body(shared);
  shared.manual_seed(1);
  CHECK_HOLDS(bz::jit(body)(shared), expected);
}

TEST_CASE("threads that share a generator never draw the same numbers", "[distributions]") {
  const auto draw = bz::jit([] { return bz::rand({}, {.dtype = bz::f64}); });
  std::vector<std::future<std::vector<double>>> threads(4);
  for (auto& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      std::vector<double> values(20'000);
      std::ranges::generate(values, [&] { return draw().item<double>(); });
      return values;
    });
  }
  std::set<double> seen;
  for (auto& thread : threads) std::ranges::copy(thread.get(), std::inserter(seen, seen.end()));
  CHECK(seen.size() == 80'000);
}

TEST_CASE("bad arguments to random operators are errors, which draw nothing", "[distributions]") {
  const Tensor before = bz::default_generator().get_state();
  const test::Mode mode = EACH_MODE;
  auto flip = [](const Tensor& p) { return bz::bernoulli(p); };
  auto choose = [](const Tensor& weights) { return bz::multinomial(weights, 2); };
  CHECK_ERROR(test::run(mode, flip, make({0.5, 1.5})), "bernoulli: ", "between 0 and 1");
  CHECK_ERROR(test::run(mode, flip, make({test::nan})), "bernoulli: ", "between 0 and 1");
  CHECK_ERROR(test::run(mode, choose, make({1, -1})), "multinomial: ", "negative");
  CHECK_ERROR(test::run(mode, choose, make({0, 0})), "multinomial: ", "all zero");
  CHECK_ERROR(test::run(mode, choose, make({1})), "multinomial: ", "2 of 1");
  CHECK_ERROR(bz::rand({2}, {.dtype = bz::i32}), "rand: ", "i32");
  CHECK_ERROR(bz::randn({-2}), "randn: ", "[-2]");
  CHECK_ERROR(bz::randint(3, 3, {2}), "randint: ", "low 3");
  CHECK_ERROR(bz::randint(300, {2}, {.dtype = bz::u8}), "randint: ", "u8");
  CHECK_ERROR(bz::randperm(-1), "randperm: ");
  CHECK_ERROR(bz::Generator().set_state(make({1, 2})), "set_state: ", "i64");
  CHECK_HOLDS(bz::default_generator().get_state(), before);
}

TEST_CASE("a uniform number never rounds up to its open bound", "[distributions]") {
  const auto [dtype, low, step] = GENERATE(table<bz::DType, double, double>(
      {{bz::bf16, 100, 0.5}, {bz::f16, -2000, 1}, {bz::f32, 0x1p23, 1}, {bz::f64, 0x1p52, 1}}));
  bz::manual_seed(1);
  const Tensor like = bz::empty({draws}, {dtype, test::device()});
  check_chances((bz::uniform_like(like, low, low + 2 * step).to(bz::f64) - low) / step, {0.5, 0.5});
  CHECK_HOLDS(bz::uniform_like(bz::slice(like, 0, 0, 2), low, low), {low, low});
}

TEST_CASE("uniform_like and normal scale their draws, and check their parameters", "[distributions]") {
  const test::Mode mode = EACH_MODE;
  bz::manual_seed(2);
  auto normal = [](const Tensor& mean, const Tensor& std) { return bz::normal(mean, std); };
  const Tensor threes = bz::full({draws}, 3.0, {.device = test::device()});
  check_distribution((test::run(mode, normal, threes, Tensor(2)) - 3) / 2,
                     [](double x) { return std::erfc(-x / std::sqrt(2)) / 2; });
  check_distribution(bz::uniform_like(threes, -1, 3), [](double x) { return (x + 1) / 4; });
  CHECK_HOLDS(test::run(mode, normal, make({1, 2}, bz::bf16), make({0})), make({1, 2}, bz::bf16));
  for (const Tensor& std : {make({1, -1}), make({test::nan}), Tensor(-1)})
    CHECK_ERROR(test::run(mode, normal, make({0}), std), "normal: std must be at least 0");
  CHECK_ERROR(bz::uniform_like(threes, 1, 0), "uniform_like: low 1 must not be above high 0");
  CHECK_ERROR(bz::uniform_like(threes, 0, test::inf), "too wide");
  CHECK_ERROR(bz::uniform_like(threes, -3e38, 3e38), "does not fit in f32");
}
