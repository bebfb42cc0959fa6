#include "runtime/routines/fft/plan.hpp"

#include <bit>
#include <cmath>
#include <deque>
#include <mutex>

#include "runtime/routines/fft/butterflies.hpp"
#include "support/fork.hpp"

namespace braze::runtime::fft {
namespace {

/// exp(-2 pi i k / n). The angle is brought within an eighth of a turn in integers, so each part is right to its last
/// bit.
template <class T>
Complex<T> root(int64_t k, int64_t n) {
  const int64_t quarters = (8 * (k % n) + n) / (2 * n);
  const double angle = std::numbers::pi / 2 * static_cast<double>(4 * (k % n) - quarters * n) / static_cast<double>(n);
  Complex<T> turned{static_cast<T>(std::cos(angle)), static_cast<T>(-std::sin(angle))};
  for (int64_t i = 0; i < quarters; ++i) turned = turned.times_minus_i();
  return turned;
}

/// None if a prime factor is too large.
std::vector<int> radices_of(int64_t length) {
  std::vector<int> radices;
  for (; length % 8 == 0 && length % 32 != 16; length /= 8) radices.push_back(8);
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int radix = 2; radix <= largest_radix; ++radix) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return length == 1 ? radices : std::vector<int>();
}

/// The shortest length from there on that has no factor but 2, 3 and 5.
int64_t smooth_length(int64_t least) {
  auto best = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least)));
  for (int64_t fives = 1; fives < best; fives *= 5) {
    for (int64_t odd = fives; odd < best; odd *= 3)
      best = std::min(best, odd * static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>((least + odd - 1) / odd))));
  }
  return best;
}

}  // namespace

template <class T>
std::shared_ptr<const Plan<T>> Plan<T>::of(int64_t length, Use use) {
  constexpr size_t most_plans = 16;
  constexpr int64_t most_points = 1 << 22;  // of all but the newest. Each takes a few numbers.
  struct Recent {
    support::Mutex mutex;
    std::deque<std::shared_ptr<const Plan>> plans;
  };
  Recent& recent = support::forever([] { return Recent(); });
  {
    const std::scoped_lock lock(recent.mutex);
    const auto found = std::ranges::find_if(
        recent.plans, [&](const auto& plan) { return plan->length_ == length && plan->use_ == use; });
    if (found != recent.plans.end()) return std::rotate(recent.plans.begin(), found, found + 1), recent.plans.front();
  }
  auto made = std::make_shared<const Plan>(length, use);
  const std::scoped_lock lock(recent.mutex);
  size_t kept = 0;
  for (int64_t points = 0; kept < std::min(recent.plans.size(), most_plans - 1); ++kept) {
    points += recent.plans[kept]->length_;
    if (points > most_points) break;
  }
  recent.plans.resize(kept);
  return recent.plans.emplace_front(std::move(made));
}

template <class T>
Plan<T>::Plan(int64_t length, Use use) : length_(length), use_(use) {
  for (int64_t k = 0; k <= length / 2; ++k) half_turns_.push_back(root<T>(k, 2 * length));
  if (length == 1) return;
  const std::vector<int> radices = radices_of(length);
  auto rows = static_cast<int64_t>(std::sqrt(length));
  while (length % rows != 0) --rows;
  if (use == Use::alone && rows >= lanes<T>) {
    plan_rows_and_columns(rows);
  } else {
    radices.empty() ? plan_convolution() : plan_passes(radices);
  }
}

template <class T>
void Plan<T>::plan_passes(const std::vector<int>& radices) {
  starts_ = {0};
  for (int64_t span = 1; const int radix : radices) {
    Pass& pass = passes_.emplace_back(Pass{radix, span, {}, {}});
    for (int k = 0; k < radix; ++k) pass.roots.push_back(root<T>(k, radix));
    for (int64_t j = 0; j < span; ++j) {
      for (int k = 1; k < radix; ++k) pass.twiddles.push_back(root<T>(j * k, span * radix));
    }
    span *= radix;
    const size_t before = starts_.size();
    for (size_t i = before; passes_.size() > 1 && i < before * radix; ++i)
      starts_.push_back(starts_[i - before] + length_ / span);
  }
}

template <class T>
void Plan<T>::plan_rows_and_columns(int64_t rows) {
  const int64_t columns = length_ / rows;
  columns_ = std::make_shared<const Plan>(rows, Use::in_lanes);
  rows_ = std::make_shared<const Plan>(columns, Use::in_lanes);
  for (int64_t i = 0; i < length_; ++i) twiddles_.push_back(root<T>(i / columns * (i % columns), length_));
}

template <class T>
void Plan<T>::plan_convolution() {
  const int64_t longer = smooth_length(2 * length_ - 1);
  longer_ = std::make_shared<const Plan>(longer, use_);
  std::vector<Complex<T>> filter(longer);
  for (int64_t k = 0, square = 0; k < length_; square = (square + 2 * k++ + 1) % (2 * length_)) {
    chirp_.push_back(root<T>(square, 2 * length_));
    filter[k] = filter[(longer - k) % longer] = chirp_.back().conjugate().scaled(T{1} / static_cast<T>(longer));
  }
  spectrum_.resize(longer);
  longer_->run(filter.data(), spectrum_.data());
}

template <class T>
template <int most, class V>
void Plan<T>::run_pass(const Pass& pass, const Complex<V>* in, Complex<V>* out) const {
  const int radix = most == largest_radix ? pass.radix : most;
  const int64_t span = pass.span;
  std::array<Complex<V>, most> x;  // NOLINT(*-member-init)
  for (int64_t block = 0, count = length_ / (span * radix); block < count; ++block) {
    for (int64_t j = 0; j < span; ++j) {
      Complex<V>* place = out + block * span * radix + j;
      const Complex<V>* from = span == 1 ? in + starts_[block] : place;
      const Complex<T>* twiddles = &pass.twiddles[j * (radix - 1)];
#pragma GCC unroll 8
      for (int k = 0; k < radix; ++k) x[k] = from[k * (span == 1 ? count : span)];
      if (j > 0) {
#pragma GCC unroll 8
        for (int k = 1; k < radix; ++k) x[k] = x[k] * twiddles[k - 1];
      }
      butterfly<most>(x.data(), radix, pass.roots.data());
#pragma GCC unroll 8
      for (int k = 0; k < radix; ++k) place[k * span] = x[k];
    }
  }
}

template <class T>
template <class V>
void Plan<T>::run_passes(const Complex<V>* in, Complex<V>* out) const {
  out[0] = in[0];
  for (const Pass& pass : passes_) {
    vectorized([&] {
      switch (pass.radix) {
        case 2: return run_pass<2>(pass, in, out);
        case 3: return run_pass<3>(pass, in, out);
        case 4: return run_pass<4>(pass, in, out);
        case 5: return run_pass<5>(pass, in, out);
        case 8: return run_pass<8>(pass, in, out);
        default: return run_pass<largest_radix>(pass, in, out);
      }
    });
  }
}

template <class T>
void Plan<T>::run_rows_and_columns(Complex<T>* in, Complex<T>* out) const {
  const int64_t rows = columns_->length_, columns = rows_->length_;
  const auto room = allocate<Vector<T>>(2 * columns);
  Complex<Vector<T>>*a = room.get(), *b = a + columns;
  auto move = [](auto loads, const Complex<T>* data, int64_t length, int64_t inner, int64_t first, int64_t lines,
                 auto* held) {
    const Lines<T> all{const_cast<T*>(&data->re), length, inner, 2};  // NOLINT(*-const-cast)
    vectorized(
        [&] { all.template move<loads>(first, std::min<int64_t>(lanes<T>, lines - first), &held->re, 2 * length); });
  };
  constexpr std::true_type load;
  constexpr std::false_type store;
  for (int64_t first = 0; first < columns; first += lanes<T>) {
    move(load, in, rows, columns, first, columns, a);
    columns_->run(a, b);
    move(load, twiddles_.data(), rows, columns, first, columns, a);
    vectorized([&] { std::transform(a, a + rows, b, b, [](const auto& x, const auto& y) { return x * y; }); });
    move(store, in, rows, columns, first, columns, b);
  }
  for (int64_t first = 0; first < rows; first += lanes<T>) {
    move(load, in, columns, 1, first, rows, a);
    rows_->run(a, b);
    move(store, out, columns, rows, first, rows, b);
  }
}

template <class T>
template <class V>
void Plan<T>::convolve(const Complex<V>* in, Complex<V>* out) const {
  const int64_t longer = longer_->length_;
  const auto room = allocate<V>(2 * longer);
  Complex<V>*a = room.get(), *b = a + longer;
  vectorized([&] {
    for (int64_t k = 0; k < length_; ++k) a[k] = in[k] * chirp_[k];
    std::fill(a + length_, b, Complex<V>{});
  });
  longer_->run(a, b);
  vectorized([&] {
    for (int64_t k = 0; k < longer; ++k) a[k] = (b[k] * spectrum_[k]).swapped();
  });
  longer_->run(a, b);
  vectorized([&] {
    for (int64_t k = 0; k < length_; ++k) out[k] = b[k].swapped() * chirp_[k];
  });
}

template <class T>
void Plan<T>::run(Complex<Vector<T>>* in, Complex<Vector<T>>* out) const {
  longer_ ? convolve(in, out) : run_passes(in, out);
}

template <class T>
void Plan<T>::run(Complex<T>* in, Complex<T>* out) const {
  if (rows_) return run_rows_and_columns(in, out);
  longer_ ? convolve(in, out) : run_passes(in, out);
}

template class Plan<float>;
template class Plan<double>;

}  // namespace braze::runtime::fft
