// The transforms of a few points, in place.
#pragma once
#include <array>
#include <numbers>

#include "runtime/routines/fft/lines.hpp"

namespace braze::runtime::fft {

/// A butterfly's work grows with the square of an odd radix. Past this, Bluestein's convolution costs less.
inline constexpr int largest_radix = 31;

template <class V>
void butterfly(Complex<V>& a, Complex<V>& b) {
  b = std::exchange(a, a + b) - b;
}

template <class V>
void butterfly(Complex<V>& a, Complex<V>& b, Complex<V>& c, Complex<V>& d) {
  const Complex<V> even = a + c, odd = b + d, near = a - c, far = (b - d).times_minus_i();
  a = even + odd, b = near + far, c = even - odd, d = near - far;
}

template <class T, class V>
void butterfly_of_eight(Complex<V>* x) {
  constexpr T diagonal = std::numbers::sqrt2_v<T> / 2;
  butterfly(x[0], x[2], x[4], x[6]);
  butterfly(x[1], x[3], x[5], x[7]);
  const std::array even{x[0], x[2], x[4], x[6]};
  const std::array odd{x[1], (x[3] + x[3].times_minus_i()).scaled(diagonal), x[5].times_minus_i(),
                       (x[7].times_minus_i() - x[7]).scaled(diagonal)};
#pragma GCC unroll 4
  for (int k = 0; k < 4; ++k) x[k] = even[k] + odd[k], x[k + 4] = even[k] - odd[k];
}

/// The frequencies k and -k share the sums and the differences of mirrored points. `roots` are those of the radix.
template <int most, class T, class V>
void odd_butterfly(Complex<V>* x, int radix, const Complex<T>* roots) {
  std::array<Complex<V>, most / 2 + 1> sums, differences;  // NOLINT(*-member-init)
  const Complex<V> first = x[0];
#pragma GCC unroll 2
  for (int j = 1; j <= radix / 2; ++j) {
    sums[j] = x[j] + x[radix - j];
    differences[j] = x[j] - x[radix - j];
    x[0] = x[0] + sums[j];
  }
#pragma GCC unroll 2
  for (int k = 1; k <= radix / 2; ++k) {
    Complex<V> cosines = first + sums[1].scaled(roots[k].re), sines = differences[1].scaled(roots[k].im);
    for (int j = 2, turn = k; j <= radix / 2; ++j) {
      turn += turn + k >= radix ? k - radix : k;
      cosines = cosines + sums[j].scaled(roots[turn].re);
      sines = sines + differences[j].scaled(roots[turn].im);
    }
    x[k] = cosines - sines.times_minus_i();
    x[radix - k] = cosines + sines.times_minus_i();
  }
}

/// `most` is the radix, or `largest_radix` for any odd one.
template <int most, class T, class V>
void butterfly(Complex<V>* x, int radix, const Complex<T>* roots) {
  if constexpr (most == 2) butterfly(x[0], x[1]);
  if constexpr (most == 4) butterfly(x[0], x[1], x[2], x[3]);
  if constexpr (most == 8) butterfly_of_eight<T>(x);
  if constexpr (most % 2 == 1) odd_butterfly<most>(x, radix, roots);
}

}  // namespace braze::runtime::fft
