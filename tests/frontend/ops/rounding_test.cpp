// Each operator rounds its result, whatever it is fused with.
#include "harness/tensors.hpp"

using test::Mode;

TEST_CASE("a product is rounded before another operator adds to it", "[jit]") {
  const Mode mode = EACH_MODE;
  const bz::DType dtype = GENERATE(bz::f32, bz::f64);
  const Tensor a = test::normal({1000}, 1, dtype) * 100;
  const std::vector<double> zeros(1000, 0.0);
  CHECK_HOLDS(
      test::run(mode, [](const Tensor& x, const Tensor& square) { return bz::sqrt(square - x * x); }, a, a * a), zeros);
  CHECK_HOLDS(
      test::run(mode, [](const Tensor& x, const Tensor& sum) { return sum - (x * x + 1); }, a, a * a + 1), zeros);
  auto blend = [](const Tensor& x) { return bz::lerp(x, x * 3, 0.3) + bz::addcmul(x, x, x); };
  CHECK_HOLDS(test::run(mode, blend, a), blend(a));
}

TEST_CASE("the variance of equal numbers, by the mean of their squares, is zero", "[jit]") {
  const Mode mode = EACH_MODE;
  const int64_t length = GENERATE(1, 2, 4);
  const Tensor rows = bz::repeat(test::normal({500, 1}) * 1000, {1, length});
  auto deviation = [](const Tensor& x) {
    const Tensor m = bz::mean(x, 1);
    return bz::sqrt(bz::mean(x * x, 1) - m * m + 1e-6);
  };
  CHECK_HOLDS(test::run(mode, deviation, rows), std::vector(500, 1e-3), 1e-9);
}
