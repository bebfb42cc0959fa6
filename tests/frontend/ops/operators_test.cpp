// The expected values are PyTorch's. Each case runs outside jit, in the interpreter, and at exact and symbolic sizes.
#include "harness/tensors.hpp"

using test::inf;
using test::make;

namespace {

constexpr double not_a_number = test::nan;

using Unary = std::function<Tensor(const Tensor&)>;
using Binary = std::function<Tensor(const Tensor&, const Tensor&)>;

/// The vector body, the tail and the threaded path are different code, so a case is repeated to several lengths.
Tensor repeated(const Tensor& x, int64_t times) {
  return x.dim() == 0 ? x : bz::flatten(bz::contiguous(bz::expand(x, {times, -1})));
}

void check_elementwise(const Binary& op, const Tensor& a, const Tensor& b, const Tensor& expected,
                       double tolerance = 0) {
  for (const test::Mode mode : {test::Mode::eager, test::Mode::interpreted, test::Mode::jit, test::Mode::dynamic}) {
    for (const int64_t times : {1, 23, 70'001}) {
      if (times > 23 && mode != test::Mode::jit) continue;
      CAPTURE(mode, times);
      CHECK_HOLDS(test::run(mode, op, repeated(a, times), repeated(b, times)), repeated(expected, times), tolerance);
    }
  }
}

void check_elementwise(const Unary& op, const Tensor& x, const Tensor& expected, double tolerance = 0) {
  check_elementwise([&](const Tensor& a, const Tensor&) { return op(a); }, x, 0, expected, tolerance);
}

void check(const Unary& op, const Tensor& x, const Tensor& expected, double tolerance = 0) {
  for (const test::Mode mode : {test::Mode::eager, test::Mode::interpreted, test::Mode::jit, test::Mode::dynamic}) {
    CAPTURE(mode);
    CHECK_HOLDS(test::run(mode, op, x), expected, tolerance);
  }
}

Tensor whole(const std::vector<double>& values, const bz::Shape& shape = {-1}) { return make(values, bz::i64, shape); }
Tensor real(const std::vector<double>& values, const bz::Shape& shape = {-1}) { return make(values, bz::f32, shape); }
Tensor truth(const std::vector<double>& values) { return make(values, bz::boolean); }

}  // namespace

// Each case is a section, so that a failure names it.
#define ON_X(expression) [&](const Tensor& x) { return expression; }
#define EXPECT(expression, ...) \
  DYNAMIC_SECTION(__LINE__ << ": " #expression) { check(ON_X(expression), __VA_ARGS__); }
#define EXPECT_EACH(expression, ...) \
  DYNAMIC_SECTION(__LINE__ << ": " #expression) { check_elementwise(ON_X(expression), __VA_ARGS__); }

TEST_CASE("dtypes promote as in PyTorch", "[operators]") {
  auto one = [](bz::DType dtype, const bz::Shape& shape = {1}) { return make({1}, dtype, shape); };
  CHECK((one(bz::i8) + one(bz::i64, {})).dtype() == bz::i8);
  CHECK((one(bz::i8) + one(bz::f64, {})).dtype() == bz::f64);
  CHECK((one(bz::i64) * 2.5).dtype() == bz::f32);
  CHECK((one(bz::u8) + one(bz::i8)).dtype() == bz::i16);
  CHECK((one(bz::f16) + one(bz::bf16)).dtype() == bz::f32);
  CHECK((one(bz::f16) * one(bz::i64) * 2.0).dtype() == bz::f16);
  CHECK((one(bz::i64) / one(bz::i64)).dtype() == bz::f32);
  CHECK((one(bz::boolean) + 1).dtype() == bz::i64);
  CHECK((one(bz::boolean) + true).dtype() == bz::boolean);
  CHECK((one(bz::f16, {}) + 1.5).dtype() == bz::f16);
  CHECK(bz::exp(one(bz::i32)).dtype() == bz::f32);
  CHECK(bz::where(one(bz::boolean), 1, 2.5).dtype() == bz::f32);
  CHECK(bz::sum(one(bz::u8)).dtype() == bz::i64);
  CHECK(bz::full({1}, true).dtype() == bz::boolean);
  CHECK(bz::empty_like(one(bz::f64)).dtype() == bz::f64);
}

TEST_CASE("integers divide, wrap and shift as in PyTorch", "[operators]") {
  EXPECT_EACH(bz::floor_divide(x, 2), whole({-7, 7, -8}), whole({-4, 3, -4}))
  EXPECT_EACH(bz::div(x, -2, {bz::RoundingMode::trunc}), whole({-7, 7}), whole({3, -3}))
  EXPECT_EACH(x % 2, whole({-7, 7, -8}), whole({1, 1, 0}))
  EXPECT_EACH(7 % x, whole({-2, 2, -7}), whole({-1, 1, 0}))
  EXPECT_EACH(bz::fmod(x, 2), whole({-7, 7}), whole({-1, 1}))
  EXPECT_EACH((x * 2).to(bz::i16), make({128}, bz::u8), make({0}, bz::i16))
  EXPECT_EACH(x << 40, make({1}, bz::i32), make({0}, bz::i32))
  EXPECT_EACH(x >> 40, make({-8, 8}, bz::i32), make({-1, 0}, bz::i32))
  EXPECT_EACH(~x ^ (x | 4), whole({1, -2}), whole({-5, -1}))
  EXPECT_EACH(bz::pow(x, 5), whole({-2, 3}), whole({-32, 243}))
  EXPECT_EACH(bz::pow(x, x - 3), whole({2, 1, -1, 0, 5, 3}), whole({0, 1, 1, 0, 25, 1}))
  SECTION("the traps of the hardware") {
    check_elementwise(bz::floor_divide, whole({-0x1p63}), whole({-1}), whole({-0x1p63}));
    check_elementwise(bz::remainder, whole({-0x1p63}), whole({-1}), whole({0}));
    const test::Mode mode = EACH_MODE;
    CHECK_ERROR(test::run(mode, ON_X(bz::floor_divide(x, 0)), whole({1})), "floor_divide: integer division by zero");
    CHECK_ERROR(test::run(mode, ON_X(5 % x), whole({1, 0})), "remainder: integer division by zero");
    CHECK(test::run(mode, ON_X(bz::fmod(x, 0)), whole({})).numel() == 0);
  }
}

TEST_CASE("floats keep NaN, infinities and their roundings", "[operators]") {
  const Tensor one_nan = real({not_a_number, 1});
  EXPECT_EACH(bz::maximum(x, 2), one_nan, real({not_a_number, 2}))
  EXPECT_EACH(bz::minimum(2, x), one_nan, one_nan)
  EXPECT_EACH(bz::clamp(x, 2, 3), one_nan, real({not_a_number, 2}))
  EXPECT_EACH(bz::relu(-x), one_nan, real({not_a_number, 0}))
  EXPECT_EACH(bz::clamp(x, 2, 1), real({0}), real({1}))
  EXPECT_EACH(x * 0, real({inf, not_a_number}), real({not_a_number, not_a_number}))
  EXPECT_EACH(bz::sqrt(x * x - x * x), real({0.1}), real({0}))
  EXPECT_EACH(x.to(bz::f16).to(bz::f32), real({1.0001}), real({1}))
  EXPECT_EACH((x + 1) + 1, make({2048}, bz::f16), make({2048}, bz::f16))
  EXPECT_EACH(x * 100000.0, make({0.001}, bz::f16), make({100.0625}, bz::f16))
  EXPECT_EACH(x == 0.1, make({0.1}, bz::f16), truth({1}))
  EXPECT_EACH(x * (1.0 / 3), real({1, 1e-39}), real({1.0F / 3, 1e-39F * (1.0F / 3)}))
  EXPECT_EACH(bz::where(x > 0, not_a_number, x), real({1, -1}), real({not_a_number, -1}))
  EXPECT_EACH(bz::round(x), real({0.5, 1.5, -2.5}), real({0, 2, -2}))
  EXPECT_EACH(bz::ceil(x) + 10 * bz::floor(x) + 100 * bz::trunc(x), real({-1.5, 1.5}), real({-121, 112}))
  EXPECT_EACH(bz::floor_divide(1, x), real({0.1, 0, -0.3}), real({9, inf, -4}))
  EXPECT_EACH(bz::floor_divide(x, 0.1), make({1}, bz::f16), make({9}, bz::f16))
  EXPECT_EACH(bz::remainder(x, -2), real({7, -7}), real({-1, -1}))
  EXPECT_EACH(bz::logical_xor(bz::logical_not(x), bz::isnan(x)), real({0, 2, not_a_number}), truth({1, 0, 1}))
  EXPECT_EACH((x >= 1) + 2 * (x <= 1) + 4 * (x != 1), real({0, 1, not_a_number}), whole({6, 3, 4}))
}

TEST_CASE("functions do not overflow inside", "[operators]"){
    EXPECT_EACH(bz::gelu(x, {bz::Approximate::tanh}), real({12, -12, 1e20}), real({12, -0.0, 1e20}))
        EXPECT_EACH(bz::sigmoid(x), real({-200, 200}), real({0, 1})) EXPECT_EACH(bz::exp(x), real({-inf, 89, -100}),
                                                                                 real({0, inf, 3.8e-44}))
            EXPECT_EACH(bz::gelu(x), real({-1, 2}), real({-0.15865526, 1.9544997}), 1e-6)
                EXPECT_EACH(bz::gelu(x, {bz::Approximate::tanh}), real({-1, 2}), real({-0.15880801, 1.9545977}), 1e-6)
                    EXPECT_EACH(bz::silu(x), real({-1, 200, -200}), real({-0.26894143, 200, 0}), 1e-6)
                        EXPECT_EACH(bz::pow(x, 1.5) + bz::pow(x, -2) + bz::rsqrt(x), real({4}), real({8.5625}), 1e-6)
                            EXPECT_EACH(bz::log1p(x) / bz::expm1(x), real({1e-20}), real({1}), 1e-6)
                                EXPECT(bz::softmax(x * 1.7e14, 0), real({0.3, -1.2, 0.9, 0.8, 0, 0.1, -2, 0.5}),
                                       real({0, 0, 1, 0, 0, 0, 0, 0}))
                                    EXPECT(bz::log_softmax(x, 0), real({1000, 1000, -inf}),
                                           real({-0.69314718, -0.69314718, -inf}), 1e-6)
                                        EXPECT(bz::layer_norm(x, {4}), real({40000, 40001, 40002, 40003}),
                                               real({-1.3416, -0.4472, 0.4472, 1.3416}), 1e-4)}

TEST_CASE("reductions", "[operators]") {
  const Tensor matrix = real({3, 2, 0, 1, 5, 7}, {2, 3});
  EXPECT(bz::sum(x, {}), matrix, real({18}, {}))
  EXPECT(bz::sum(x, bz::all_dims, {.keepdim = true, .dtype = bz::i32}), real({1.5, 1.5}), make({2}, bz::i32))
  EXPECT(bz::prod(x, -1), matrix, real({0, 35}))
  EXPECT(bz::mean(x, 0, {.keepdim = true}), matrix, real({2, 3.5, 3.5}, {1, 3}))
  EXPECT(bz::var(x, 0), matrix, real({2, 4.5, 24.5}))
  EXPECT(bz::var(x, 0, {.correction = 0}), matrix, real({1, 2.25, 12.25}))
  EXPECT(bz::var(x), real({1}), real({not_a_number}, {}))
  EXPECT(bz::amin(x, {1, 0}), matrix, real({0}, {}))
  EXPECT(bz::amax(x), real({not_a_number, 5}), real({not_a_number}, {}))
  EXPECT(bz::argmax(x), real({5, not_a_number, not_a_number}), whole({1}, {}))
  EXPECT(bz::argmin(bz::transpose(x, 0, 1) + 0.5), real({3, 2, 0, 1}, {2, 2}), whole({1}, {}))
  EXPECT(bz::argmax(x, 1, {.keepdim = true}), real({1, 1, -inf, -inf}, {2, 2}), whole({0, 0}, {2, 1}))
  EXPECT(bz::all(x, 1), matrix, truth({0, 1}))
  EXPECT(bz::any(x, {}), real({0, 2}), truth({0, 1}))
}

TEST_CASE("tensors with no dimensions or no elements", "[operators]") {
  EXPECT(bz::mean(x, 0), real({2.5}, {}), real({2.5}, {}))
  EXPECT(bz::argmax(x, -1, {.keepdim = true}), real({2.5}, {}), whole({0}, {}))
  EXPECT(bz::softmax(x, 0), real({2.5}, {}), real({1}, {}))
  EXPECT(bz::argmin(x, 1), real({}, {0, 3}), whole({}))
  EXPECT(bz::softmax(x, 0), real({}, {0, 3}), real({}, {0, 3}))
  EXPECT(bz::sum(x, 0), real({}, {0, 3}), real({0, 0, 0}))
  EXPECT(bz::mean(x), real({}), real({not_a_number}, {}))
  EXPECT(bz::one_hot(x, 3), whole({1}, {}), whole({0, 1, 0}))
  EXPECT(bz::one_hot(x, 3), whole({}, {0, 512}), whole({}, {0, 512, 3}))
  SECTION("no extreme") {
    const auto largest = bz::jit(ON_X(bz::amax(x)), {.dynamic = true});
    largest(real({1, 2}));
    CHECK_ERROR(largest(real({})), "amax: ", "[0]");
    CHECK_ERROR(bz::amax(real({})), "amax: ", "[0]");
  }
}

TEST_CASE("long sums stay accurate", "[operators]") {
  const test::Mode mode = GENERATE(test::Mode::eager, test::Mode::jit, test::Mode::dynamic);
  CHECK_HOLDS(test::run(mode, ON_X(bz::sum(x)), bz::expand(bz::ones({1}), {1 << 30})), {0x1p30});
  CHECK_HOLDS(test::run(mode, ON_X(bz::mean(x)), bz::ones({70'000}, {bz::bf16})), {1});
  const Tensor tenths = bz::expand(bz::full({8}, 0.1), {1 << 25, 8});
  const std::vector<double> total(8, 0x1p25 * 0.1F);
  CHECK_HOLDS(test::run(mode, ON_X(bz::sum(x, 0)), tenths), total, 2e-6);
  CHECK_HOLDS(test::run(mode, ON_X(bz::sum(x, 1)), bz::transpose(tenths, 0, 1)), total, 2e-6);
  CHECK_HOLDS(test::run(mode, ON_X(bz::sum(x, 0)), bz::full({100'000, 2}, 0.1)), {10'000, 10'000}, 2e-6);
}

TEST_CASE("a spread of zero around a large value is zero", "[operators]") {
  const test::Mode mode = EACH_MODE;
  const Tensor rows = bz::full({9, 4096}, 1000.1);
  for (const Tensor& constant : {rows, bz::transpose(bz::contiguous(bz::transpose(rows, 0, 1)), 0, 1)}) {
    CHECK_HOLDS(test::run(mode, ON_X(bz::layer_norm(x, {4096})), constant), bz::zeros_like(rows), 1e-5);
    CHECK_HOLDS(test::run(mode, ON_X(bz::var(x, 1)), constant), bz::zeros({9}), 1e-9);
  }
}

TEST_CASE("creation and views", "[operators]") {
  const Tensor matrix = whole({0, 1, 2, 3, 4, 5}, {2, 3});
  EXPECT(bz::arange(x.size(1)), matrix, whole({0, 1, 2}))
  EXPECT(bz::arange(7, x.size(0), -2, {bz::f64}), matrix, make({7, 5, 3}, bz::f64))
  EXPECT(bz::arange(0, 1, 0.3) + x, real({0}), real({0, 0.3, 0.6, 0.9}))
  EXPECT(bz::full_like(x, x.numel(), {bz::i8}), whole({0, 0}), make({2, 2}, bz::i8))
  EXPECT(bz::slice(x, 1, -2, 100), matrix, whole({1, 2, 4, 5}, {2, 2}))
  EXPECT(bz::slice(x, 1, 2, 1), matrix, whole({}, {2, 0}))
  EXPECT(bz::slice(x, 0, INT64_MIN, INT64_MAX, INT64_MAX), matrix, whole({0, 1, 2}, {1, 3}))
  EXPECT(bz::squeeze(bz::unsqueeze(x, 1), {0, 1}), matrix, matrix)
  EXPECT(bz::flip(x, {0, 1}), matrix, whole({5, 4, 3, 2, 1, 0}, {2, 3}))
  EXPECT(bz::cat({x, bz::zeros({0}), bz::slice(x, 1, 2)}, -1), matrix, real({0, 1, 2, 2, 3, 4, 5, 5}, {2, 4}))
}

TEST_CASE("gathers and scatters", "[operators]") {
  const Tensor index = whole({1, 0, 1, 1}, {2, 2});
  const Tensor matrix = real({1, 2, 3, 4, 5, 6}, {2, 3});
  EXPECT(bz::gather(x, 0, index), matrix, real({4, 2, 4, 5}, {2, 2}))
  EXPECT(bz::index_select(x, -1, bz::tensor({2, 2, 0})), matrix, real({3, 3, 1, 6, 6, 4}, {2, 3}))
  EXPECT(bz::scatter(bz::zeros_like(x), 1, index, x), matrix, real({2, 1, 0, 0, 5, 0}, {2, 3}))
  EXPECT(bz::scatter_add(x, 0, index, x), matrix, real({1, 4, 3, 9, 10, 6}, {2, 3}))
  EXPECT(bz::scatter_add(x, 0, bz::zeros({4096}, {bz::i64}), 1), make({0}, bz::f16), make({4096}, bz::f16))
  SECTION("bad indices") {
    const test::Mode mode = EACH_MODE;
    CHECK_ERROR(test::run(mode, ON_X(bz::one_hot(x, 3)), whole({-1})), "one_hot: index -1 is out of bounds", "size 3");
    CHECK_ERROR(test::run(mode, ON_X(bz::index_select(matrix, 1, x)), whole({0, 3})),
                "index_select: index 3 is out of bounds", "size 3");
    CHECK_ERROR(test::run(mode, ON_X(bz::gather(bz::zeros({0}), 0, x)), whole({0})), "gather: index 0 is out of bounds",
                "size 0");
    CHECK_ERROR(test::run(mode, ON_X(bz::scatter(bz::zeros({2}), 0, x, 1)), whole({0, 0x1p62})),
                "scatter: index 4611686018427387904");
  }
  SECTION("the number of classes") {
    CHECK_HOLDS(bz::one_hot(whole({2, 0})), whole({0, 0, 1, 1, 0, 0}, {2, 3}));
    CHECK_ERROR(bz::jit(ON_X(bz::one_hot(x)))(whole({2})), "one_hot: num_classes = -1", "Pass the class count");
  }
}

TEST_CASE("the norm of one element is exactly its magnitude", "[operators]") {
  const Tensor x = test::make({-0x1p100, 2, 0}, bz::f32, {1, 3});
  for (const double p : {0.5, 2.0, -3.0}) CHECK_HOLDS(bz::norm(x, p, 0), {0x1p100, 2, 0});
}
