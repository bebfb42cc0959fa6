// The forward transform of one length.
#pragma once
#include <memory>
#include <vector>

#include "runtime/routines/fft/lines.hpp"

namespace braze::runtime::fft {

/// Whether a plan takes a signal in each lane, or one.
enum class Use : uint8_t { in_lanes, alone };

/// Room that is not initialized.
template <class V>
auto allocate(int64_t count) {
  constexpr std::align_val_t line{64};
  auto release = [](Complex<V>* block) { operator delete(block, line); };
  return std::unique_ptr<Complex<V>, decltype(release)>(
      static_cast<Complex<V>*>(operator new(count * sizeof(Complex<V>), line)));
}

template <class T>
class Plan {
 public:
  /// The last few are kept.
  static std::shared_ptr<const Plan> of(int64_t length, Use use);

  Plan(int64_t length, Use use);

  /// It spoils `in`.
  void run(Complex<Vector<T>>* in, Complex<Vector<T>>* out) const;
  void run(Complex<T>* in, Complex<T>* out) const;

  /// exp(-pi i k / length) for k up to half of that, which takes a real signal of twice the length apart.
  const std::vector<Complex<T>>& half_turns() const { return half_turns_; }

 private:
  struct Pass {
    int radix;
    int64_t span;  // of the transforms that it joins
    std::vector<Complex<T>> roots, twiddles;
  };

  void plan_passes(const std::vector<int>& radices);
  void plan_rows_and_columns(int64_t rows);
  void plan_convolution();

  template <class V>
  void run_passes(const Complex<V>* in, Complex<V>* out) const;
  template <int most, class V>
  void run_pass(const Pass& pass, const Complex<V>* in, Complex<V>* out) const;
  void run_rows_and_columns(Complex<T>* in, Complex<T>* out) const;
  template <class V>
  void convolve(const Complex<V>* in, Complex<V>* out) const;

  int64_t length_;
  Use use_;
  std::vector<Complex<T>> half_turns_;

  // Cooley and Tukey's, if no prime factor is large.
  std::vector<Pass> passes_;
  std::vector<int64_t> starts_;  // in the input, for each butterfly of the first pass

  // One signal fills the lanes as a matrix: its columns are transformed, and then its rows.
  std::shared_ptr<const Plan> columns_, rows_;
  std::vector<Complex<T>> twiddles_;

  // Bluestein's, for any length: a convolution with a chirp, through a longer transform.
  std::shared_ptr<const Plan> longer_;
  std::vector<Complex<T>> chirp_, spectrum_;
};

}  // namespace braze::runtime::fft
