// Signals side by side, one in each lane, and how they get there from memory.
#pragma once
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

namespace braze::runtime::fft {

using Floats [[gnu::vector_size(32)]] = float;
using Doubles [[gnu::vector_size(32)]] = double;
template <class T>
using Vector = std::conditional_t<std::is_same_v<T, float>, Floats, Doubles>;
template <class T>
constexpr int lanes = sizeof(Vector<T>) / sizeof(T);

/// `V` is a number, or a vector of them.
template <class V>
struct Complex {
  V re, im;

  Complex operator+(const Complex& b) const { return {re + b.re, im + b.im}; }
  Complex operator-(const Complex& b) const { return {re - b.re, im - b.im}; }
  template <class W>
  Complex operator*(const Complex<W>& b) const {
    return {re * b.re - im * b.im, re * b.im + im * b.re};
  }
  template <class T>
  Complex scaled(T factor) const {
    return {re * factor, im * factor};
  }
  Complex conjugate() const { return {re, -im}; }
  Complex times_minus_i() const { return {im, -re}; }
  /// The inverse transform is the forward one between two of these.
  Complex swapped() const { return {im, re}; }
};

#ifdef __x86_64__
[[gnu::target("avx2"), gnu::flatten]] void with_avx2(const auto& work) { work(); }
#endif

/// It has no fused multiply-adds either way, so the bits are the same.
[[gnu::flatten]] void vectorized(const auto& work) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return with_avx2(work);
#endif
  work();
}

/// The lines along the middle dimension of `[outer, length, inner]`, whose elements are `parts` numbers each. A
/// caller's tensor may be unaligned.
template <class T>
struct Lines {
  T* data;
  int64_t length, inner;
  int parts;

  T* start(int64_t line) const { return data + (line / inner * length * inner + line % inner) * parts; }

  /// Moves the first `numbers` of `count` lines to or from `held`, which has a lane for each.
  template <bool loads, class V>
  void move(int64_t first, int count, V* held, int64_t numbers) const {
    int64_t done = 0;
    if constexpr (sizeof(V) > sizeof(T)) {
      if (count == lanes<T> && inner == 1) done = move_rows<loads>(start(first), held, numbers);
      if (count == lanes<T> && first % inner + count <= inner) return move_columns<loads>(start(first), held, numbers);
    } else if (inner == 1) {
      return copy<loads>(start(first), held, numbers * sizeof(T));
    }
    if (loads && !std::same_as<V, T> && count < lanes<T>) std::fill_n(held, numbers, V{});
    for (int lane = 0; lane < count; ++lane) {
      T* line = start(first + lane);
      for (int64_t i = done; i < numbers; ++i) {
        T* number = parts == 1 ? line + i * inner : line + i / 2 * 2 * inner + i % 2;
        copy<loads>(number, reinterpret_cast<T*>(held + i) + lane, sizeof(T));
      }
    }
  }

 private:
  template <bool loads>
  static void copy(T* memory, void* held, size_t bytes) {
    loads ? std::memcpy(held, memory, bytes) : std::memcpy(memory, held, bytes);
  }

  /// Exchanges a bit of the lane's number with the choice between the two.
  template <int bit, int... lane>
  static void exchange(Vector<T>& a, Vector<T>& b, std::integer_sequence<int, lane...> /*all*/) {
    const Vector<T> low = __builtin_shufflevector(a, b, ((lane & bit) != 0 ? lanes<T> + (lane ^ bit) : lane)...);
    b = __builtin_shufflevector(a, b, ((lane & bit) != 0 ? lanes<T> + lane : lane | bit)...);
    a = low;
  }

  template <int bit>
  static void transpose(Vector<T>* square) {
#pragma GCC unroll 8
    for (int row = 0; row < lanes<T>; ++row) {
      if ((row & bit) == 0) exchange<bit>(square[row], square[row | bit], std::make_integer_sequence<int, lanes<T>>());
    }
    if constexpr (bit > 1) transpose<bit / 2>(square);
  }

  /// Returns how many numbers its whole squares hold.
  template <bool loads>
  int64_t move_rows(T* rows, Vector<T>* held, int64_t numbers) const {
    int64_t i = 0;
    for (; i + lanes<T> <= numbers; i += lanes<T>) {
      std::array<Vector<T>, lanes<T>> rows_of_square;  // NOLINT(*-member-init)
      Vector<T>* square = rows_of_square.data();
#pragma GCC unroll 8
      for (int r = 0; r < lanes<T>; ++r)
        std::memcpy(square + r, loads ? static_cast<void*>(rows + r * length * parts + i) : held + i + r,
                    sizeof(Vector<T>));
      transpose<lanes<T> / 2>(square);
#pragma GCC unroll 8
      for (int r = 0; r < lanes<T>; ++r)
        std::memcpy(loads ? held + i + r : static_cast<void*>(rows + r * length * parts + i), square + r,
                    sizeof(Vector<T>));
    }
    return i;
  }

  /// Between two vectors of pairs and a vector of each part.
  template <bool separates, int... lane>
  static void regroup(Vector<T>& a, Vector<T>& b, std::integer_sequence<int, lane...> /*all*/) {
    const Vector<T> first = __builtin_shufflevector(a, b, (separates ? 2 * lane : lane / 2 + lane % 2 * lanes<T>)...);
    b = __builtin_shufflevector(a, b, (separates ? 2 * lane + 1 : (lane + lanes<T>) / 2 + lane % 2 * lanes<T>)...);
    a = first;
  }

  template <bool loads>
  void move_columns(T* row, Vector<T>* held, int64_t numbers) const {
    constexpr auto all = std::make_integer_sequence<int, lanes<T>>();
    for (int64_t i = 0; i < numbers; i += parts, row += inner * parts) {
      if (parts == 1) {
        copy<loads>(row, held + i, sizeof(Vector<T>));
        continue;
      }
      Vector<T> a = held[i], b = held[i + 1];
      if (!loads) regroup<false>(a, b, all);
      copy<loads>(row, &a, sizeof a);
      copy<loads>(row + lanes<T>, &b, sizeof b);
      if (loads) regroup<true>(a, b, all), held[i] = a, held[i + 1] = b;
    }
  }
};

}  // namespace braze::runtime::fft
