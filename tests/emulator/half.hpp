// The 16-bit floats, for compilers and processors that lack them.
#pragma once
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace emulator {

inline float from_half(uint16_t bits) {
  const int exponent = bits >> 10 & 0x1f;
  const int fraction = bits & 0x3ff;
  if (exponent == 0x1f && fraction != 0) return NAN;
  const float magnitude = exponent == 0x1f ? INFINITY
                          : exponent == 0  ? std::ldexp(static_cast<float>(fraction), -24)
                                           : std::ldexp(static_cast<float>(fraction | 0x400), exponent - 25);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

/// Rounds to nearest even. Every NaN becomes the one that a GPU gives.
inline uint16_t to_half(float value) {
  constexpr float smallest_infinite = 65520, smallest_normal = 0x1p-14F;
  if (std::isnan(value)) return 0x7fff;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const float magnitude = std::fabs(value);
  if (magnitude >= smallest_infinite) return sign | 0x7c00;
  // The leading bit of the significand, and any carry out of it, add to the exponent.
  const int exponent = std::ilogb(std::max(magnitude, smallest_normal));
  return sign | (((exponent + 14) << 10) + std::lrint(std::ldexp(magnitude, 10 - exponent)));
}

inline float from_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7fff : (bits + (bits >> 16 & 1) + 0x7fff) >> 16;
}

}  // namespace emulator
