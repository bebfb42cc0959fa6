#include "harness/accuracy.hpp"
#include "harness/tensors.hpp"

TEST_CASE("the inline functions are within 4 ulp on a million floats from the whole range", "[codegen]") {
  for (const test::InlineFunction& function : test::inline_functions) {
    const test::WorstCase spread = test::measure(function, 0, 4099, 1 << 20);
    const test::WorstCase round = test::measure(function, 0, 1 << 20, 1 << 12);  // zeros, infinities, powers of two
    CAPTURE(function.name, spread.input, round.input);
    CHECK(spread.ulps <= test::promised_ulps);
    CHECK(round.ulps <= test::promised_ulps);
  }
}

TEST_CASE("pow is all but correctly rounded, with a constant exponent and with any", "[codegen]") {
  const std::vector<double> exponents{0,     -0.0,       4,     5,         -3,         -8,       64,
                                      65,    0.25,       -1.5,  2.4,       1e-6,       1e-9,     1e10,
                                      -37.3, 0x1p23 + 1, 1e-45, test::inf, -test::inf, test::nan};
  std::vector<double> bases{0, -0.0, 1, -1, 2, 10, test::inf, -test::inf, test::nan};
  for (uint32_t i = 0; i < 1 << 14; ++i)
    bases.insert(bases.end(), {std::bit_cast<float>(i * 262'147), 0.5 + i * 0x1p-14});
  const Tensor x = test::make(bases);
  for (const double given : exponents) {
    const double exponent = static_cast<float>(given);
    const Tensor of_constant = bz::jit([&](const Tensor& base) { return bz::pow(base, exponent); })(x);
    for (const Tensor& powers : {of_constant, bz::pow(x, bz::full_like(x, exponent))}) {
      const std::vector<float> got = powers.to_vector<float>();
      double worst = 0;
      for (size_t i = 0; i < got.size(); ++i)
        worst = std::max(worst, test::ulps_off(got[i], std::pow(bases[i], exponent)));
      CAPTURE(exponent);
      CHECK(worst <= 0.501);
    }
  }
}

TEST_CASE("the measure of error notices each kind of miss", "[codegen]") {
  CHECK(test::ulps_off(1 + 0x1p-21F, 1) == 4);
  CHECK(test::ulps_off(0, 0x1p-146) == 8);
  CHECK(std::isinf(test::ulps_off(0, -0.0)));
  CHECK(std::isinf(test::ulps_off(1, test::nan)));
  CHECK(std::isinf(test::ulps_off(3e38F, 1e39)));
}

TEST_CASE("the inline functions are exact where users expect it", "[codegen]") {
  CHECK_HOLDS(bz::exp(test::make({0, -test::inf})), {1, 0});
  CHECK_HOLDS(bz::log(test::make({1, 0})), {0, -test::inf});
  CHECK_HOLDS(bz::cos(test::make({0})), {1});
  CHECK_HOLDS(bz::sigmoid(test::make({0, test::inf, -test::inf})), {0.5, 1, 0});
  CHECK_HOLDS(bz::tanh(test::make({20, -test::inf})), {1, -1});
  CHECK_HOLDS(bz::erf(test::make({5, -test::inf})), {1, -1});
}

TEST_CASE("a result does not depend on its lane or its neighbours", "[codegen]") {
  const bz::DType dtype = GENERATE(bz::f32, bz::f64);
  std::vector<double> values = bz::abs(test::normal({45})).to_vector<double>();
  values[3] = values[44] = 1e30;
  const Tensor x = test::make(values, dtype);
  for (const test::InlineFunction& function : test::inline_functions) {
    CAPTURE(function.name);
    const Tensor together = function.ours(x);
    for (int i = 0; i < 45; ++i) CHECK(test::same_bits(function.ours(bz::select(x, 0, i)), bz::select(together, 0, i)));
  }
}

TEST_CASE("the functions that are made of others stay within a few ulp over the whole range", "[codegen]") {
  using Function = test::InlineFunction;
  const Function function = GENERATE(Function{"tan", bz::tan, [](double x) { return std::tan(x); }},
                                     Function{"asin", bz::asin, [](double x) { return std::asin(x); }},
                                     Function{"acos", bz::acos, [](double x) { return std::acos(x); }},
                                     Function{"atan", bz::atan, [](double x) { return std::atan(x); }},
                                     Function{"sinh", bz::sinh, [](double x) { return std::sinh(x); }},
                                     Function{"cosh", bz::cosh, [](double x) { return std::cosh(x); }},
                                     Function{"asinh", bz::asinh, [](double x) { return std::asinh(x); }},
                                     Function{"acosh", bz::acosh, [](double x) { return std::acosh(x); }},
                                     Function{"atanh", bz::atanh, [](double x) { return std::atanh(x); }},
                                     Function{"exp2", bz::exp2, [](double x) { return std::exp2(x); }},
                                     Function{"log1p", bz::log1p, [](double x) { return std::log1p(x); }},
                                     Function{"log2", bz::log2, [](double x) { return std::log2(x); }},
                                     Function{"log10", bz::log10, [](double x) { return std::log10(x); }},
                                     Function{"erfc", bz::erfc, [](double x) { return std::erfc(x); }});
  const test::WorstCase worst = test::measure(function, 0, 4297, 1'000'000);
  CAPTURE(function.name, worst.input);
  CHECK(worst.ulps <= 6);
}
