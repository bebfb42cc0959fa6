#include "harness/tensors.hpp"

using bz::Dim;
using test::make;

TEST_CASE("fifty sizes take one trace when dynamic, three when unset, and fifty when exact", "[jit]") {
  const auto [dynamic, traces] =
      GENERATE(std::pair<std::optional<bool>, int>{true, 1}, std::pair<std::optional<bool>, int>{std::nullopt, 3},
               std::pair<std::optional<bool>, int>{false, 50});
  const auto average = bz::jit([](const Tensor& x, const Tensor& y) { return bz::sum(x + y, 0) / (x.size(0) + 1); },
                               {.dynamic = dynamic});
  // It starts at 3, where both dimensions are equal, and passes through 1 and 0.
  for (int64_t step = 0; step < 50; ++step) {
    const int64_t n = (step + 3) % 50;
    CHECK_HOLDS(average(bz::ones({n, 3}), bz::ones({n, 3})),
                std::vector(3, 2.0 * static_cast<double>(n) / static_cast<double>(n + 1)), 1e-6);
  }
  CHECK(average.stats().traces == traces);
}

TEST_CASE("a size of 1 needs a new trace only where it broadcasts", "[jit]") {
  const auto add = bz::jit([](const Tensor& a, const Tensor& b) { return a + b; }, {.dynamic = true});
  CHECK_HOLDS(add(make({1}), make({2})), {3});
  CHECK_HOLDS(add(make({1, 2}), make({2, 2})), {3, 4});
  CHECK(add.stats().traces == 1);
  CHECK_HOLDS(add(make({1, 2, 3}), make({2})), {3, 4, 5});
  CHECK_HOLDS(add(make({2}), make({1, 2, 3})), {3, 4, 5});
  CHECK(add.stats().traces == 3);
  CHECK_ERROR(add(make({1, 2}), make({1, 2, 3})), "add: ", "[2] and [3]");
}

TEST_CASE("a decision about a size is guarded", "[jit]") {
  const bz::JitOptions options{.dynamic = true, .pure = GENERATE(false, true)};
  const auto function = bz::jit([](const Tensor& x) { return bz::sum(x) * (x.size(0) % 2 == 1 ? 1 : -1); }, options);
  for (const int64_t n : {3, 5, 4, 6, 7}) CHECK(function(bz::ones({n})).item<int64_t>() == (n % 2 == 1 ? n : -n));
  CHECK(function.stats().traces == 2);
  CHECK(function.explain(bz::ones({8}))
            .cause.ends_with(options.pure ? "is 4 (mod(s0, 2) == 1 no longer holds)" : ": 1, then -1"));

  const auto exact = bz::jit([](const Tensor& x) { return x * static_cast<int>(x.size(0)); }, options);
  CHECK_HOLDS(exact(make({1, 1})), {2, 2});
  CHECK_HOLDS(exact(make({1, 1, 1})), {3, 3, 3});
}

TEST_CASE("sizes that are equal only by a guard work together", "[jit]") {
  const auto function =
      bz::jit([](const Tensor& a, const Tensor& b) { return bz::flatten(a) + bz::slice(b, 0, 1); }, {.dynamic = true});
  CHECK_HOLDS(function(bz::ones({2, 2}), make({0, 1, 2, 3, 4})), {2, 3, 4, 5});
  CHECK_HOLDS(function(bz::ones({3, 1}), make({0, 1, 2, 3})), {2, 3, 4});
  CHECK(function.stats().traces == 1);
  CHECK_ERROR(function(bz::ones({3, 1}), make({0, 1, 2})), "[3] and [2]");
}

TEST_CASE("a Dim computes as int64_t does, symbolic or not", "[jit]") {
  auto body = [](const Dim& a, const Dim& b) { return std::array{a + b, a - b, a * b, a / b, a % b, -a}; };
  const auto function = bz::jit(body);
  for (const int64_t a : {7, -7, 0, 9}) {
    for (const int64_t b : {2, -2, 5}) {
      const std::array<Dim, 6> expected{a + b, a - b, a * b, a / b, a % b, -a};
      CHECK(body(a, b) == expected);
      CHECK(function(a, b) == expected);
    }
  }
  CHECK_ERROR(function(1, 0), "divided by zero");
}

TEST_CASE("a Dim parameter indexes at run time", "[jit]") {
  const Tensor cache = bz::zeros({8, 2});
  const auto append = bz::jit([&](const Tensor& row, const Dim& position) {
    bz::select(cache, 0, position).copy_(row * position);
    return bz::sum(bz::slice(cache, 0, 0, position + 1));
  });
  for (int i = 0; i < 8; ++i) CHECK(append(make({1, 1}), i).item<int>() == i * (i + 1));
  CHECK(append.stats().traces == 1);
  CHECK_ERROR(append(make({1, 1}), 8), "select: index 8 is out of bounds", "size 8");
}

TEST_CASE("a size whose expression keeps doubling is made exact", "[jit]") {
  auto shrink = [](Tensor x) {
    for (int i = 0; i < 40; ++i) x = bz::slice(x, 0, x.size(0) / 8);
    return x * 2;
  };
  const auto function = bz::jit(shrink, {.dynamic = true});
  for (const int64_t n : {100'000, 90'000}) CHECK_HOLDS(function(bz::arange(n)), shrink(bz::arange(n)));
  CHECK(function.explain(bz::arange(90'000)).trace.size() < 100'000);
}

TEST_CASE("a transformer block and a convolutional one take one trace for fifty batch sizes", "[jit]") {
  const Tensor projection = test::normal({48, 16}, 1) / 4;
  const Tensor filters = test::normal({4, 4, 2, 2}, 2) / 4;
  auto block = [&](const Tensor& x) {
    const std::vector<Tensor> parts = bz::chunk(bz::linear(bz::layer_norm(x, {16}), projection), 3, -1);
    auto heads = [&](int which) { return bz::transpose(bz::view(parts[which], {x.size(0), x.size(1), 2, 8}), 1, 2); };
    const Tensor mixed =
        bz::transpose(bz::scaled_dot_product_attention(heads(0), heads(1), heads(2), {.is_causal = true}), 1, 2);
    const Tensor image =
        bz::unflatten(bz::reshape(mixed, x.shape()) + bz::flatten(bz::contiguous(mixed), 2), 2, {4, 4});
    const Tensor features =
        bz::batch_norm(bz::conv2d(image, filters), bz::zeros({4}), bz::ones({4}), {.training = true});
    return bz::max_pool2d(bz::conv_transpose2d(features, filters, {.stride = 2}), 2);
  };
  const auto [dynamic, traces] =
      GENERATE(std::pair<std::optional<bool>, int>{true, 1}, std::pair<std::optional<bool>, int>{std::nullopt, 3});
  const auto function = bz::jit(block, {.dynamic = dynamic});
  const int64_t first = GENERATE(1, 5);
  for (int64_t step = 0; step < 50; ++step) {
    const Tensor x = test::normal({(step + first) % 50, 4, 16}, step);
    CHECK_HOLDS(function(x), block(x), 1e-4);
  }
  CHECK(function.stats().traces == traces);
}

TEST_CASE("a reshape is a view at just those sizes at which it is one outside jit", "[jit]") {
  auto body = [](const Tensor& x) { bz::flatten(bz::transpose(x, 0, 1)).zero_(); };
  const auto function = bz::jit(body, {.dynamic = true});
  for (const bz::Shape& shape :
       {bz::Shape{0, 3}, bz::Shape{2, 3}, bz::Shape{1, 3}, bz::Shape{3, 1}, bz::Shape{2, 0}, bz::Shape{4, 2}}) {
    const Tensor x = bz::ones(shape);
    function(x);
    CHECK(bz::any(x == 0).item<bool>() == (shape[0] == 1 || shape[1] == 1));
  }
}

TEST_CASE("one tensor given twice and written keeps its sizes symbolic", "[jit]") {
  const auto function = bz::jit([](Tensor x, const Tensor& y) { return x.mul_(2) + y; }, {.dynamic = true});
  for (int64_t n = 2; n < 9; ++n) {
    const Tensor x = bz::ones({n, 2});
    CHECK_HOLDS(function(x, x), std::vector(2 * n, 4.0));
  }
  CHECK(function.stats().traces == 1);
  const Tensor x = bz::ones({3, 2});
  CHECK_HOLDS(function(x, bz::slice(x, 0, 0, 1)), std::vector(6, 4.0));
}
