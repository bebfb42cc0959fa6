// Operators that take other ways at sizes beyond those of tests/pytorch/.
#include <algorithm>

#include "harness/tensors.hpp"

using test::Mode;

TEST_CASE("sorting by comparison, by radix and by heap all keep ties in order and NaN last", "[operators]") {
  const bz::DType dtype = GENERATE(bz::u8, bz::i8, bz::i16, bz::i32, bz::i64, bz::bf16, bz::f32, bz::f64);
  const int64_t length = GENERATE(7, 3000);
  std::vector<double> values = test::integers({5 * length}, -300, 300).to_vector<double>();
  std::ranges::copy(std::array{test::nan, 0.0, -0.0, test::inf, -test::inf, 0.0, -test::nan},
                    values.begin() + 2 * length);
  const Tensor x = test::make(values, dtype, {5, length});
  for (const bool descending : {false, true}) {
    CAPTURE(dtype, length, descending);
    auto order = [&](const Tensor& t) { return bz::argsort(t, 1, {descending}); };
    const Tensor expected = test::interpret(order, x);
    CHECK_HOLDS(order(x), expected);
    CHECK_HOLDS(bz::topk(x, 6, 1, {descending}).indices, bz::slice(expected, 1, 0, 6));
  }
  CHECK_HOLDS(bz::sort(test::make({2, test::nan, 1})).values, {1, 2, test::nan});
}

TEST_CASE("a running sum stays exact past 2^24, along rows and down columns", "[operators]") {
  const Mode mode = GENERATE(Mode::eager, Mode::jit, Mode::dynamic);
  const int64_t dim = GENERATE(0, 1);
  const Tensor x = bz::ones({300, 301});
  bz::select(x, dim, 0).fill_(0x1p24);
  const Tensor sums = test::run(mode, [&](const Tensor& t) { return bz::cumsum(t, dim); }, x);
  CHECK_HOLDS(bz::select(sums, dim, 298), std::vector(301 - dim, 0x1p24 + 298));
}

TEST_CASE("searchsorted agrees with the standard library on lists of many lengths", "[operators]") {
  const auto search =
      bz::jit([](const Tensor& list, const Tensor& x) { return bz::searchsorted(list, x); }, {.dynamic = true});
  const Tensor wanted = test::integers({100}, -5, 105);
  for (const int64_t length : {2, 0, 1, 3, 100, 255, 256, 70'000}) {
    std::vector<double> list = test::integers({length}, 0, 100).to_vector<double>();
    std::ranges::sort(list);
    std::vector<double> expected = wanted.to_vector<double>();
    for (double& value : expected) value = static_cast<double>(std::ranges::lower_bound(list, value) - list.begin());
    CHECK_HOLDS(search(test::make(list), wanted), expected);
  }
  CHECK(search.stats().traces == 3);
}

TEST_CASE("a bad label is an error on any thread", "[operators]") {
  const Mode mode = GENERATE(Mode::eager, Mode::jit, Mode::dynamic);
  const Tensor labels = test::integers({300'000}, 0, 4);
  bz::select(labels, 0, 299'000).fill_(9);
  auto look_up = [](const Tensor& i, const Tensor& table) { return bz::embedding(i, table); };
  auto loss = [](const Tensor& i, const Tensor& logits) { return bz::cross_entropy(logits, i); };
  CHECK_ERROR(test::run(mode, look_up, labels, bz::ones({5, 3})), "embedding: index 9 is out of bounds", "size 5");
  CHECK_ERROR(test::run(mode, loss, labels, bz::ones({300'000, 5})), "cross_entropy: index 9 is out of bounds",
              "size 5");
}

TEST_CASE("masked rows and ignored classes give zeros at every length", "[operators]") {
  const Mode mode = GENERATE(Mode::eager, Mode::jit, Mode::dynamic);
  const int64_t length = GENERATE(4, 37, 1025);
  const Tensor is_second = bz::arange(length) == 1;
  auto attend = [](const Tensor& x, const Tensor& mask) {
    return bz::scaled_dot_product_attention(x, x, bz::ones_like(x), {.attn_mask = mask});
  };
  const Tensor kept = bz::unsqueeze(~is_second, 1);
  CHECK_HOLDS(test::run(mode, attend, test::normal({length, 8}), kept), bz::expand(kept, {length, 8}).to(bz::f32),
              1e-5);

  // Each row is sure of class 0, but for the ignored one.
  const Tensor logits = bz::where(kept & (bz::arange(length) > 0), -test::inf, 0);
  auto loss = [](const Tensor& x, const Tensor& labels) { return bz::cross_entropy(x, labels); };
  CHECK_HOLDS(test::run(mode, loss, logits, bz::where(is_second, -100, 0)), {0});
}

TEST_CASE("a variance is right when its first element is far from the rest", "[operators]") {
  const Tensor x = test::normal({100'000}) + 40'000;
  bz::select(x, 0, 0).fill_(GENERATE(0, 40'000, 1e7));
  auto variance = [](const Tensor& t) { return bz::var(t); };
  CHECK_HOLDS(test::run(EACH_MODE, variance, x), bz::var(x.to(bz::f64)).to(bz::f32), 2e-7);
}

TEST_CASE("a large f64 tensor stays f64 through every factory and decomposition", "[operators]") {
  auto body = [](const Tensor& x) {
    return std::vector{bz::empty_like(x),
                       bz::ones_like(x),
                       bz::rand_like(x),
                       bz::empty_strided(x.shape(), x.strides(), {x.dtype()}),
                       bz::repeat(x, {1, 1, 1}),
                       bz::clamp(x, 0, 1),
                       bz::round(x, {.decimals = 1}),
                       bz::dropout(x),
                       bz::pad(x, {1, -1})};
  };
  for (const Tensor& result :
       test::run(GENERATE(Mode::eager, Mode::jit, Mode::dynamic), body, bz::ones({200, 200, 26}, {bz::f64}))) {
    CHECK(result.dtype() == bz::f64);
    CHECK(result.shape() == bz::Shape{200, 200, 26});
  }
}

TEST_CASE("one long row is scanned in blocks, to the same results", "[operators]") {
  const bz::DType dtype = GENERATE(bz::f32, bz::f64, bz::i64);
  const Tensor x = test::integers({GENERATE(70'001, 66'560), 2}, -5, 9, 1, dtype);
  auto scans = [](const Tensor& t) {
    const auto [largest, place] = bz::cummax(bz::cumsum(t - 2, 0), 0);
    return std::array{bz::cumsum(t, 0), bz::cumsum(bz::select(t, 1, 1), 0), largest, place, bz::cummin(t, 0).values};
  };
  const auto expected = test::interpret(scans, x);
  const auto results = bz::jit(scans, {.dynamic = dtype == bz::f64})(x);
  for (size_t i = 0; i < results.size(); ++i) CHECK_HOLDS(results[i], expected[i]);
}

TEST_CASE("a long running sum of probabilities never falls, and stands still at a zero", "[operators]") {
  const Tensor odds = bz::relu(test::normal({150'000}, 0, bz::f64)) / 3;
  const Tensor steps = bz::diff(bz::jit([](const Tensor& x) { return bz::cumsum(x, 0); })(odds));
  CHECK(bz::equal(bz::sign(steps), bz::sign(bz::slice(odds, 0, 1))));
  auto log_sums = [](const Tensor& x) { return bz::logcumsumexp(x, 0); };
  CHECK_HOLDS(bz::jit(log_sums)(bz::log(odds)), test::interpret(log_sums, bz::log(odds)), 1e-12);
}
