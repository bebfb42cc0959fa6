// Writes and aliasing must be the same inside jit as outside, so each case runs in every mode.
#include "harness/tensors.hpp"

using test::make;
using test::run;

TEST_CASE("reads see what was there before a write", "[jit]") {
  const test::Mode mode = EACH_MODE;
  const int64_t length = GENERATE(4, 67, 300'000);
  const Tensor x = bz::arange(length);
  run(mode, [](const Tensor& t) { bz::slice(t, 0, 1).copy_(bz::clone(bz::slice(t, 0, 0, -1))); }, x);
  CHECK_HOLDS(x, bz::clamp_min(bz::arange(length) - 1, 0));

  const Tensor y = bz::arange(length);
  run(
      mode,
      [](Tensor a, Tensor b) {
        const Tensor old = bz::clone(a);
        a.copy_(bz::flip(b, 0));
        b.copy_(old);
      },
      x, y);
  CHECK_HOLDS(x, bz::arange(length - 1, -1, -1));
  CHECK_HOLDS(y, bz::clamp_min(bz::arange(length) - 1, 0));
}

TEST_CASE("a write shows in every view of its storage", "[jit]") {
  const Tensor x = make({1, 2, 3, 4}, bz::f32, {2, 2});
  const Tensor result = run(
      EACH_MODE,
      [](const Tensor& t) {
        const Tensor flat = bz::flatten(t);
        const Tensor copied = bz::flatten(bz::transpose(t, 0, 1));
        bz::select(t, 1, 0) *= 10;
        bz::select(bz::expand(t, {3, 2, 2}), 0, 1) += 1;
        return flat + copied * 1000;
      },
      x);
  CHECK_HOLDS(x, {11, 3, 31, 5});
  CHECK_HOLDS(result, {1011, 3003, 2031, 4005});
}

TEST_CASE("overlapping arguments are part of the signature", "[jit]") {
  const auto function =
      bz::jit([](Tensor x, const Tensor& y) { return (x *= 2) + y; }, {.dynamic = GENERATE(false, true)});
  CHECK_HOLDS(function(bz::ones({4}), bz::ones({4})), {3, 3, 3, 3});
  const Tensor b = bz::ones({8});
  CHECK_HOLDS(function(bz::slice(b, 0, 0, 4), bz::slice(b, 0, 2, 6)), {4, 4, 3, 3});
  CHECK_HOLDS(b, {2, 2, 2, 2, 1, 1, 1, 1});
  CHECK_HOLDS(function(bz::slice(b, 0, 3, 7), bz::slice(b, 0, 0, 4)), {6, 4, 4, 6});
  const Tensor same = bz::ones({4});
  CHECK_HOLDS(function(same, same), {4, 4, 4, 4});
  CHECK_HOLDS(function(bz::ones({4}), bz::ones({4})), {3, 3, 3, 3});
  CHECK(function.stats().traces == 4);
}

TEST_CASE("an argument can overlap a captured tensor", "[jit]") {
  Tensor state = make({1, 2, 3});
  const auto function = bz::jit([&](const Tensor& x) { return (state += 10), x * 1; });
  CHECK_HOLDS(function(make({0, 0})), {0, 0});
  CHECK_HOLDS(function(bz::slice(state, 0, 1)), {22, 23});
  CHECK_HOLDS(function(state), {31, 32, 33});
}

TEST_CASE("results alias what they would outside jit, and nothing else", "[jit]") {
  const Tensor x = make({1, 2, 3});
  auto results = run(
      EACH_MODE,
      [](const Tensor& t) {
        const Tensor doubled = t * 2;
        return std::array{t * 1, t + 0, bz::clone(t), t * 2, doubled, bz::slice(doubled, 0, 1), bz::slice(t, 0, 2), t};
      },
      x);
  for (size_t i = 0; i < 4; ++i) results.at(i) *= 0;
  CHECK_HOLDS(x, {1, 2, 3});
  results[5] += 1;
  CHECK_HOLDS(results[4], {2, 5, 7});
  results[6] += 1;
  CHECK_HOLDS(results[7], {1, 2, 4});
  CHECK(results[7].data_ptr() == x.data_ptr());
}

TEST_CASE("impossible writes are errors", "[jit]") {
  const test::Mode mode = EACH_MODE;
  auto add = [](Tensor x, const Tensor& y) { x += y; };
  const std::array<float, 1> constant{1};
  CHECK_ERROR(run(mode, add, bz::expand(bz::ones({1}), {3}), 1), "add_: ", "share one place in memory");
  CHECK_ERROR(run(mode, add, bz::tensor({1}), 0.5), "add_: ", "f32", "i32");
  CHECK_ERROR(run(mode, add, bz::ones({1}), bz::ones({3})), "add_: ", "[3]", "[1]");
  CHECK_ERROR(run(mode, add, bz::from_blob(constant.data(), {1}), 1), "add_: ", "read-only");

  const auto warm = bz::jit(add, {.dynamic = true});
  warm(bz::slice(bz::ones({6}), 0, 0, {}, 2), 1);
  warm(bz::ones({1}), 1);
  CHECK_ERROR(warm(bz::expand(bz::ones({1}), {3}), 1), "share one place in memory");
  CHECK_ERROR(warm(bz::from_blob(constant.data(), {1}), 1), "read-only");
}

TEST_CASE("a call that fails a check has changed nothing", "[jit]") {
  const int64_t length = GENERATE(3, 300'000);
  Tensor total = bz::zeros({length});
  const Tensor x = bz::ones({length});
  const auto function = bz::jit([&](Tensor t, const Tensor& index, const Tensor& divisor) {
    t += 1;
    total += bz::gather(t, 0, index);
    return bz::floor_divide(index, divisor);
  });
  const Tensor index = bz::arange(length);
  CHECK_ERROR(function(x, index + 1, 1), "gather: ", "out of bounds");
  CHECK_ERROR(function(x, index, 0), "floor_divide: integer division by zero");
  CHECK_HOLDS(x, bz::ones({length}));
  CHECK_HOLDS(total, bz::zeros({length}));
  function(x, index, 1);
  CHECK_HOLDS(total, bz::full({length}, 2.0));
}

TEST_CASE("a write to an argument that overlaps itself shows in all its aliases", "[jit]") {
  const Tensor base = bz::zeros({1});
  CHECK_HOLDS(run(
                  EACH_MODE, [](const Tensor& x) { return (bz::select(x, 0, 0) += 1), x * 1; }, bz::expand(base, {3})),
              {1, 1, 1});
  CHECK_HOLDS(base, {1});
}

TEST_CASE("a write to part of a tensor touches that part alone", "[jit]") {
  const auto bump = bz::jit([](const Tensor& matrix, const bz::Dim& row) { bz::select(matrix, 0, row) += 1; });
  const Tensor matrix = bz::zeros({1000, 24});
  for (const int row : {0, 7, 7}) bump(matrix, row);
  CHECK_HOLDS(bz::sum(bz::slice(matrix, 0, 0, 8), 1), {24, 0, 0, 0, 0, 0, 0, 48});
  const bz::Explanation plan = bump.explain(matrix, 0);
  REQUIRE(plan.kernels.size() == 1);
  CHECK(plan.kernels[0].code.find("over i0 < 24 across lanes") != std::string::npos);
  CHECK(plan.temporary_bytes == 0);
}

TEST_CASE("columns of one matrix, and fields of one struct, do not count as overlapping", "[jit]") {
  const auto add = bz::jit([](Tensor a, const Tensor& b) { a += b; });
  const Tensor matrix = bz::ones({5, 4});
  for (int column = 1; column < 4; ++column) add(bz::select(matrix, 1, column), bz::select(matrix, 1, column - 1));
  CHECK_HOLDS(bz::select(matrix, 0, 4), {1, 2, 3, 4});
  CHECK(add.stats().traces == 1);

  struct Particle {
    float position;
    int32_t speed;
  };
  std::array<Particle, 2> particles{{{0.5, 1}, {1.5, 2}}};
  add(bz::from_blob(&particles[0].position, {2}, {.strides = {2}}),
      bz::from_blob(&particles[0].speed, {2}, {.strides = {2}}));
  CHECK(particles[1].position == 3.5);
  CHECK(particles[1].speed == 2);
}

TEST_CASE("writes go through diagonals, windows, pieces and strided views", "[jit]") {
  auto body = [](Tensor x) {
    bz::diagonal(x, 1).add_(10);
    bz::unfold(bz::select(x, 0, 2), 0, 1, 2).fill_(-1);
    bz::split(x, {1, 2}, 1)[0] *= 2;
    bz::as_strided(x, {2}, {1}, 3).zero_();
    x %= 9;
    return bz::clone(x);
  };
  const Tensor x = test::make({0, 1, 2, 3, 4, 5, 6, 7, 8}, bz::i32, {3, 3});
  const std::vector<double> expected{0, 2, 2, 0, 0, 6, 7, 7, 8};
  CHECK_HOLDS(test::run(EACH_MODE, body, x), expected);
  CHECK_HOLDS(x, expected);
}

TEST_CASE("the bitwise assignments and resize_ change their tensor", "[jit]") {
  auto body = [](Tensor x) {
    ((((x <<= 3) |= 5) ^= 1) &= 29) >>= 1;
    Tensor grown = x;
    return std::array{bz::clone(grown.resize_({2, 2})), x.resize_({1})};
  };
  const auto [grown, shrunk] = test::run(EACH_MODE, body, test::make({1, 2, 7}, bz::u8));
  CHECK_HOLDS(grown, test::make({6, 10, 14, 0}, bz::u8, {2, 2}));
  CHECK_HOLDS(shrunk, {6});
}

TEST_CASE("a scatter into a large tensor touches only the rows that it names, once its checks have passed", "[jit]") {
  Tensor table = GENERATE(false, true) ? bz::ones({5000, 16}) : bz::transpose(bz::ones({16, 5000}), 0, 1);
  const Tensor rows = GENERATE(test::make({7}, bz::i64), test::make({7, 4999, 7}, bz::i32));
  const auto update = bz::jit([&](const Tensor& i) { table.index_add_(0, i, bz::embedding(i, table) * 2); });
  CHECK(update.explain(rows).temporary_bytes < 1000);
  update(rows);
  CHECK_ERROR(update(rows + 4993), "out of bounds");
  CHECK_HOLDS(bz::select(table, 0, 7), std::vector(16, rows.numel() == 1 ? 3.0 : 5.0));
  CHECK(bz::sum(table - 1).item<int64_t>() == rows.numel() * 2 * 16);
}

TEST_CASE("batch_norm in training updates the captured statistics in every call", "[jit]") {
  const Tensor mean = test::make({0, 0});
  const Tensor variance = test::make({1, 1});
  auto body = [&](const Tensor& x) { return bz::batch_norm(x, mean, variance, {.training = true, .momentum = 0.5}); };
  const test::Mode mode = EACH_MODE;
  for (int call = 0; call < 2; ++call) test::run(mode, body, test::make({1, 0, 3, 8}, bz::f32, {2, 2}));
  CHECK_HOLDS(mean, {1.5, 3});
  CHECK_HOLDS(variance, {1.75, 24.25});
}

TEST_CASE("an operator that copies in PyTorch never returns its input's storage", "[jit]") {
  auto body = [](const Tensor& x) {
    const Tensor image = bz::reshape(x, {1, 1, 1, 1});
    return std::vector{bz::pad(x, {0, 0}),
                       bz::roll(x, 0),
                       bz::repeat(x, {1}),
                       bz::repeat_interleave(x, 1),
                       bz::cumsum(x, 0),
                       bz::sort(x).values,
                       bz::stack({x}),
                       bz::max_pool2d(image, 1),
                       bz::interpolate(image, {.size = {1}}),
                       bz::im2col(image, 1),
                       bz::pixel_shuffle(image, 1),
                       bz::adaptive_avg_pool2d(image, 1),
                       bz::lerp(x, x, 0),
                       bz::diag(bz::reshape(x, {1, 1})),
                       bz::max(x),
                       bz::norm(x, 1),
                       bz::nan_to_num(x)};
  };
  const Tensor x = test::make({3});
  for (Tensor& result : test::run(EACH_MODE, body, x)) result.fill_(9);
  CHECK_HOLDS(x, {3});
}

TEST_CASE("an Adam update is one kernel with no temporary", "[jit]") {
  auto adam = [](Tensor p, Tensor m, Tensor v, const Tensor& g, const Tensor& rate, const Tensor& step) {
    m.copy_(bz::lerp(m, g, 0.1));
    v.copy_(bz::addcmul(v.mul_(0.999), g, g, {.value = 0.001}));
    p.copy_(bz::addcdiv(p, m, bz::sqrt(v / (1 - bz::pow(0.999, step))) + 1e-8,
                        {.value = -rate / (1 - bz::pow(0.9, step))}));
  };
  const auto function = bz::jit(adam, {.dynamic = GENERATE(false, true)});
  const Tensor p = bz::ones({70, 33});
  const Tensor g = bz::full({70, 33}, -4.0);
  function(p, bz::zeros_like(p), bz::zeros_like(p), g, 0.25, 1);
  CHECK_HOLDS(p, std::vector(70 * 33, 1.25), 1e-6);
  const bz::Explanation plan = function.explain(p, bz::zeros_like(p), bz::zeros_like(p), g, 0.5, 2);
  CHECK(plan.kernels.size() == 1);
  CHECK(plan.temporary_bytes == 0);
}

TEST_CASE("a step that appends to many large caches and reads their starts copies none of them", "[jit]") {
  const bool by_index = GENERATE(false, true);
  auto step = [&](const Tensor& caches, Tensor row, const bz::Dim& position) {
    for (int layer = 0; layer < 12; ++layer) {
      for (Tensor& cache : bz::unbind(bz::select(caches, 0, layer))) {
        if (by_index) {
          cache.index_copy_(0, bz::reshape(position, {1}), row);
        } else {
          bz::narrow(cache, 0, position, 1).copy_(row);
        }
        row = bz::tanh(row + bz::mean(bz::slice(cache, 0, 0, position + 1), 0));
      }
    }
    return row;
  };
  const Tensor ours = bz::zeros({12, 2, 20'000, 8});
  const Tensor theirs = bz::zeros_like(ours);
  const auto function = bz::jit(step);
  for (int position = 0; position < 3; ++position) {
    const Tensor row = test::normal({1, 8}, position);
    CHECK_HOLDS(function(ours, row, position), step(theirs, row, position), 1e-4);
  }
  CHECK(bz::allclose(ours, theirs, {.atol = 1e-4}));
  CHECK(function.explain(ours, bz::ones({1, 8}), 3).temporary_bytes < 10'000);
}
