// Quantized weights, against their definition in plain C++.
#include <cmath>

#include "harness/system.hpp"
#include "harness/tensors.hpp"

using test::normal;

namespace {

/// As `linear` rounds it: by blocks of 32 in each row.
Tensor rounded_input(const Tensor& x) {
  std::vector<double> values = x.to_vector<double>();
  const auto width = static_cast<int64_t>(x.size(-1));
  for (int64_t row = 0; row < std::ssize(values); row += width) {
    for (int64_t first = 0; first < width; first += 32) {
      const auto block = std::span(values).subspan(row + first, std::min<int64_t>(32, width - first));
      const float scale =
          static_cast<float>(std::abs(std::ranges::max(block, {}, [](double v) { return std::abs(v); }))) / 127;
      for (double& each : block) each = scale == 0 ? 0 : std::nearbyint(static_cast<float>(each) / scale) * scale;
    }
  }
  return test::make(values, bz::f64, x.shape());
}

bz::Quantized in_f64(bz::Quantized weight) {
  weight.scales = weight.scales.to(bz::f64);
  if (weight.offsets) weight.offsets = weight.offsets->to(bz::f64);
  return weight;
}

}  // namespace

TEST_CASE("a quantized weight is within half a step of the original", "[quantized]") {
  const int bits = GENERATE(8, 4);
  const auto [width, group_size, symmetric, dtype] = GENERATE(
      std::tuple{64, 32, true, bz::f32}, std::tuple{100, 32, false, bz::f32}, std::tuple{45, 0, true, bz::bf16},
      std::tuple{50, 7, false, bz::f16}, std::tuple{1, 128, false, bz::f64});
  CAPTURE(bits, width, group_size, symmetric, dtype);
  const Tensor weight = (normal({2, 3, width}) + (symmetric ? 0 : 20)).to(dtype);
  const bz::Quantized small = bz::quantize(weight, {bits, group_size, symmetric});
  const Tensor back = bz::dequantize(small);
  CHECK(back.dtype() == dtype);
  REQUIRE(back.shape() == weight.shape());
  CHECK(small.offsets.has_value() == !symmetric);

  const std::vector<double> given = weight.to_vector<double>(), got = bz::dequantize(in_f64(small)).to_vector<double>();
  const int size = group_size == 0 ? width : group_size;
  for (int row = 0; row < std::ssize(given); row += width) {
    for (int first = row; first < row + width; first += size) {
      const int end = std::min(first + size, row + width);
      const auto [least, most] = std::ranges::minmax(std::span(given).subspan(first, end - first));
      const double step =
          symmetric ? std::max(-least, most) / ((1 << (bits - 1)) - 1) : (most - least) / ((1 << bits) - 1);
      // An offset in 16 bits is rounded, which widens the range.
      for (int i = first; i < end; ++i)
        CHECK(std::abs(got[i] - given[i]) <= 0.51 * step + (dtype == bz::f16 ? 0.01 / ((1 << bits) - 2) : 0) + 1e-5);
    }
  }
}

TEST_CASE("codes lie as the manual says", "[quantized]") {
  const Tensor weight = test::run(
      EACH_MODE,
      [](const Tensor& x) {
        const bz::Quantized small = bz::quantize(x, {.bits = 4});
        return bz::cat({small.codes.to(bz::f32), small.scales, bz::dequantize(small)});
      },
      bz::cat({bz::arange(-8, 8), bz::tensor({3, -2})}).to(bz::f32) * 0.5);
  CHECK_HOLDS(bz::slice(weight, 0, 0, 4), {0xb0, 0x61, 0x82, 0x83});
  CHECK_HOLDS(bz::slice(weight, 0, 16, 19), {0.5, -4, -3.5});
  CHECK_HOLDS(bz::slice(bz::quantize(test::make({256, -254, 2})).codes, 0, 0, 4), {-128, 127, -1, 0});
}

TEST_CASE("the largest and the smallest weights stay finite and keep their size", "[quantized]") {
  const auto [dtype, largest] =
      GENERATE(std::pair{bz::f16, 65504.0}, std::pair{bz::f32, 0x1.fffffep127}, std::pair{bz::f16, 1e-4});
  const Tensor weight = test::make({largest, -largest, largest / 2, 0}, dtype);
  for (const bool symmetric : {true, false}) {
    CAPTURE(dtype, largest, symmetric);
    CHECK_HOLDS(bz::dequantize(bz::quantize(weight, {.symmetric = symmetric})).to(bz::f64) / largest, {1, -1, 0.5, 0},
                0.01);
  }
  CHECK_HOLDS(bz::dequantize(bz::quantize(bz::zeros({3}))), {0, 0, 0});
}

TEST_CASE("a quantized layer multiplies the rounded input, whether its weight is constant or not", "[quantized]") {
  const int bits = GENERATE(8, 4);
  const auto [outputs, width, group_size, symmetric] =
      GENERATE(std::tuple{200, 96, 32, true}, std::tuple{137, 300, 128, false}, std::tuple{9, 2100, 0, true},
               std::tuple{150, 120, 16, true}, std::tuple{600, 32, 32, true}, std::tuple{3, 5, 32, false});
  const bz::Quantized weight =
      bz::quantize(normal({outputs, width}, 1) / std::sqrt(width), {bits, group_size, symmetric});
  const bz::Quantized fixed = bz::constant(weight);
  const Tensor bias = normal({outputs}, 2);
  auto project = [&](const Tensor& x, const bz::Quantized& w) { return bz::linear(x, w, bias); };
  const auto symbolic = bz::jit(project, {.dynamic = true});
  for (const int rows : {7, 1, 0}) {
    CAPTURE(bits, outputs, width, group_size, rows);
    const Tensor x = normal({rows, width}, 3);
    const Tensor expected = test::interpret(
        [&] { return bz::linear(rounded_input(x), bz::dequantize(in_f64(weight)), bias.to(bz::f64)).to(bz::f32); });
    CHECK_HOLDS(test::interpret(project, x, weight), expected, 1e-5);
    CHECK_HOLDS(project(x, weight), expected, 1e-5);
    CHECK_HOLDS(bz::jit(project)(x, fixed), expected, 1e-5);
    CHECK_HOLDS(symbolic(x, fixed), expected, 1e-5);
  }
  CHECK_HOLDS(fixed.codes, Tensor(weight.codes));
}

TEST_CASE("an input that is not finite spoils its own row alone", "[quantized]") {
  const bz::Quantized weight = bz::constant(bz::quantize(bz::ones({300, 64}), {.bits = GENERATE(8, 4)}));
  const Tensor x = bz::ones({4, 64});
  bz::select(x, 1, 40).copy_(test::make({1, test::nan, test::inf, 1}));
  bz::select(x, 0, 3).zero_();
  const Tensor result = bz::jit([&](const Tensor& t) { return bz::linear(t, weight); })(x);
  CHECK_HOLDS(bz::select(result, 1, 299), {64, test::nan, test::nan, 0}, 1e-6);
}

TEST_CASE("huge weights and tiny inputs, or the reverse, give what is in between", "[quantized]") {
  const double size = GENERATE(0x1p120, 0x1p-110);
  const bz::Quantized weight = bz::constant(bz::quantize(bz::full({300, 64}, size)));
  const Tensor result = bz::jit([&](const Tensor& x) { return bz::linear(x, weight); })(
      bz::full({2, 64}, 1 / size / (size > 1 ? 0x1p-10 : 1)));
  CHECK_HOLDS(result, bz::full({2, 300}, size > 1 ? 65536.0 : 64.0), 1e-6);
}

TEST_CASE("quantized weights with no rows or no columns work", "[quantized]") {
  const bz::QuantizeOptions options{.bits = GENERATE(8, 4), .group_size = GENERATE(32, 0, 5), .symmetric = false};
  CHECK_HOLDS(bz::linear(bz::ones({2, 0}), bz::quantize(bz::ones({3, 0}), options)), bz::zeros({2, 3}));
  CHECK_HOLDS(bz::linear(bz::ones({2, 8}), bz::quantize(bz::ones({0, 8}), options)), bz::zeros({2, 0}));
  CHECK(bz::dequantize(bz::quantize(bz::ones({3, 0}), options)).shape() == bz::Shape{3, 0});
}

TEST_CASE("an embedding dequantizes the rows that it takes", "[quantized]") {
  const bz::Quantized table = bz::quantize(normal({50, 40}), {.bits = GENERATE(8, 4), .symmetric = false});
  const Tensor all = bz::dequantize(table);
  auto look_up = [](const Tensor& ids, const bz::Quantized& rows) { return bz::embedding(ids, rows); };
  const test::Mode mode = EACH_MODE;
  for (const Tensor& ids : {test::integers({2, 3}, 0, 49), test::integers({}, 0, 49), test::integers({0}, 0, 49)})
    CHECK_HOLDS(test::run(mode, look_up, ids, table), bz::embedding(ids, all));
  CHECK_ERROR(test::run(mode, look_up, bz::tensor({50}), table), "out of bounds");
}

TEST_CASE("an adapter is trained through a frozen quantized layer", "[quantized]") {
  struct Adapted {
    bz::Quantized frozen;
    Tensor adapter;
    BRAZE_FIELDS(frozen, adapter)
  };
  const bz::QuantizeOptions options{.bits = GENERATE(8, 4), .symmetric = GENERATE(true, false)};
  const Adapted model{bz::constant(bz::quantize(normal({400, 70}) / 8, options)), normal({70, 70}, 1) / 8};
  const Tensor x = normal({5, 70}, 2), slope = normal({5, 400}, 3), weight = bz::dequantize(model.frozen);
  auto loss = [&](const Adapted& m) { return bz::sum(bz::linear(bz::matmul(x, m.adapter), m.frozen) * slope); };
  const auto gradient = bz::jit(bz::grad(loss));
  CHECK_HOLDS(gradient(model).adapter, bz::matmul(bz::transpose(x, 0, 1), bz::matmul(slope, weight)), 1e-4);
  CHECK(gradient.explain(model).temporary_bytes < 400 * 70 * 4);

  auto layer = [&](const Tensor& t) { return bz::linear(t, model.frozen); };
  CHECK_HOLDS(bz::jvp(layer, std::tuple(x), std::tuple(x * 2)).second, bz::linear(x * 2, weight), 1e-5);
  CHECK_HOLDS(bz::jit(bz::vmap(layer))(x), layer(x), 1e-5);
}

TEST_CASE("quantized weights are batched, looped over, saved and loaded like any tree", "[quantized]") {
  const Tensor experts = normal({3, 400, 64}) / 8, x = normal({2, 64}, 1);
  const bz::QuantizeOptions options{.bits = 4, .symmetric = false};
  const bz::Quantized all = bz::quantize(experts, options);
  const bz::Quantized last = bz::constant(bz::quantize(bz::select(experts, 0, 2), options));
  const Tensor expected = bz::linear(x, last);
  CHECK_HOLDS(bz::select(bz::vmap([&](const bz::Quantized& each) { return bz::linear(x, each); })(all), 0, 2), expected,
              1e-5);
  CHECK(test::same_bits(bz::vmap([&](const Tensor& each) { return bz::quantize(each, options); })(experts).codes,
                        all.codes));
  const auto in_a_branch = bz::jit([&](const Tensor& flag) {
    return bz::cond(flag, [&] { return bz::linear(x, last); }, [&] { return bz::zeros({2, 400}); });
  });
  CHECK_HOLDS(in_a_branch(bz::tensor({true})), expected, 1e-5);

  const test::TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / GENERATE("weight.safetensors", "weight.npz");
  bz::save(path, last);
  bz::Quantized loaded = bz::quantize(bz::zeros({400, 64}), options);
  bz::load(path, loaded);
  CHECK_HOLDS(bz::dequantize(loaded), bz::dequantize(last));
  bz::Quantized other = bz::quantize(bz::zeros({400, 64}), {.symmetric = false});
  CHECK_ERROR(bz::load(path, other), "codes");
}

TEST_CASE("weights that cannot be quantized, and parts that do not fit, are errors", "[quantized]") {
  for (const double bad : {test::nan, -test::inf})
    CHECK_ERROR(test::run(
                    EACH_MODE, [](const Tensor& w) { return bz::quantize(w); }, test::make({1, bad})),
                "quantize", "NaN or an infinity");
  const Tensor weight = normal({4, 40});
  CHECK_ERROR(bz::quantize(weight, {.bits = 3}), "8 or 4", "3");
  CHECK_ERROR(bz::quantize(weight, {.group_size = -2}), "group_size", "-2");
  CHECK_ERROR(bz::quantize(weight.to(bz::i32)), "floating");
  CHECK_ERROR(bz::quantize(bz::ones({})), "weight");

  const bz::Quantized good = bz::quantize(weight, {.symmetric = false});
  auto check = [&](const std::function<void(bz::Quantized&)>& spoil, std::string_view part) {
    bz::Quantized bad = good;
    spoil(bad);
    CHECK_ERROR(bz::dequantize(bad), "dequantize", part);
    CHECK_ERROR(bz::linear(weight, bad), "linear", part);
    CHECK_ERROR(bz::embedding(bz::arange(2), bad), "embedding", part);
  };
  check([](bz::Quantized& q) { q.bits = 4; }, "codes");
  check([](bz::Quantized& q) { q.width = 400; }, "codes");
  check([](bz::Quantized& q) { q.width = INT64_MAX; }, "width of 9223");
  check([](bz::Quantized& q) { q.group_size = 0; }, "group size of 0");
  check([](bz::Quantized& q) { q.group_size = 8; }, "scales");
  check([](bz::Quantized& q) { q.scales = bz::slice(q.scales, 0, 1); }, "scales");
  check([](bz::Quantized& q) { q.scales = q.scales.to(bz::i32); }, "scales");
  check([](bz::Quantized& q) { q.offsets = bz::zeros({4}); }, "offsets");
  CHECK_ERROR(bz::dequantize({}), "dequantize");
  CHECK_ERROR(bz::linear(normal({41}), good), "[41]", "[4, 40]");
}
