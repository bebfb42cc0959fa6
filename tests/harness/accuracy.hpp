// The error of the inline f32 functions, against the C library's f64.
#pragma once
#include <array>
#include <bit>
#include <braze/braze.hpp>
#include <cmath>
#include <limits>

namespace test {

struct InlineFunction {
  const char* name;
  braze::Tensor (*ours)(const braze::Tensor&);
  double (*exact)(double);
};

inline constexpr std::array inline_functions{
    InlineFunction{"exp", braze::exp, [](double x) { return std::exp(x); }},
    InlineFunction{"log", braze::log, [](double x) { return std::log(x); }},
    InlineFunction{"tanh", braze::tanh, [](double x) { return std::tanh(x); }},
    InlineFunction{"erf", braze::erf, [](double x) { return std::erf(x); }},
    InlineFunction{"sigmoid", braze::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }},
    InlineFunction{"sin", braze::sin, [](double x) { return std::sin(x); }},
    InlineFunction{"cos", braze::cos, [](double x) { return std::cos(x); }},
};

inline constexpr double promised_ulps = 4;

/// In units of the last place of the exact result. A wrong NaN, infinity or sign, of zero too, is infinitely far off.
inline double ulps_off(float got, double exact) {
  constexpr double infinitely = std::numeric_limits<double>::infinity();
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(exact) || std::isnan(got)) return std::isnan(exact) == std::isnan(got) ? 0 : infinitely;
  if (std::signbit(got) != std::signbit(exact)) return infinitely;
  if (std::isinf(got) || std::isinf(rounded)) return got == rounded ? 0 : infinitely;
  const auto binade = std::bit_cast<float>(std::bit_cast<uint32_t>(rounded) & 0x7f800000U);
  return std::abs(got - exact) / (std::max(binade, std::numeric_limits<float>::min()) * 0x1p-23);
}

struct WorstCase {
  double ulps = 0;
  float input = 0;
};

/// Over the floats whose bits are first, first + step, ...
inline WorstCase measure(const InlineFunction& function, uint32_t first, uint32_t step, uint32_t count) {
  std::vector<float> inputs(count);
  for (uint32_t i = 0; i < count; ++i) inputs[i] = std::bit_cast<float>(first + i * step);
  const braze::Tensor outputs = function.ours(braze::from_blob(inputs.data(), {count}));
  const float* got = outputs.data_ptr<float>();
  WorstCase worst;
  for (uint32_t i = 0; i < count; ++i) {
    if (const double ulps = ulps_off(got[i], function.exact(inputs[i])); ulps > worst.ulps) worst = {ulps, inputs[i]};
  }
  return worst;
}

}  // namespace test
