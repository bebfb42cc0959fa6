// The four routines. A real signal of even length is transformed as half as many complex numbers.
#include "runtime/host/parallel.hpp"
#include "runtime/routines/fft/plan.hpp"
#include "runtime/routines/routines.hpp"

namespace braze::runtime {
namespace fft {
namespace {

using ir::Op;

// Longer signals, side by side, would leave the L2 cache.
constexpr int64_t longest_in_lanes = 4096;

/// Between the transform of the pairs of a real signal and its own, which has one more frequency. The inverse is
/// doubled, and comes swapped.
template <bool is_inverse, class T, class V>
void untangle(Complex<V>* x, int64_t half, const std::vector<Complex<T>>& turns) {
  if (is_inverse) {
    x[0] = Complex<V>{x[0].re + x[half].re, x[0].re - x[half].re}.swapped();
  } else {
    x[half] = {x[0].re - x[0].im, V{}};
    x[0] = {x[0].re + x[0].im, V{}};
  }
  for (int64_t k = 1; k <= half / 2; ++k) {
    const Complex<V> own = x[k], mirrored = x[half - k].conjugate(), even = own + mirrored;
    const Complex<V> odd = (own - mirrored).times_minus_i() * (is_inverse ? turns[k].conjugate() : turns[k]);
    x[k] = is_inverse ? (even - odd).swapped() : (even + odd).scaled(T{0.5});
    x[half - k] = is_inverse ? (even + odd).conjugate().swapped() : (even - odd).conjugate().scaled(T{0.5});
  }
}

template <class T>
class Transform {
 public:
  Transform(Op op, const Arguments& call)
      : op_(op),
        from_(lines_of(call.operands[0], call, op == Op::rfft ? 1 : 2)),
        to_(lines_of(call.results[0], call, op == Op::irfft ? 1 : 2)),
        length_(op == Op::irfft ? to_.length : from_.length),
        is_halved_((op == Op::rfft || op == Op::irfft) && length_ % 2 == 0),
        points_(is_halved_ ? length_ / 2 : length_) {}

  template <class V>
  void run(int64_t lines) const {
    constexpr int64_t width = std::same_as<V, T> ? 1 : lanes<T>;
    constexpr int64_t work_per_point = 64;  // that of a thousand
    const auto plan = Plan<T>::of(points_, width > 1 ? Use::in_lanes : Use::alone);
    const int64_t groups = (lines + width - 1) / width;
    parallel_for(threads_for(lines * points_ * work_per_point, groups), groups, [&](int, int64_t begin, int64_t end) {
      const auto room = allocate<V>(2 * (points_ + 1));
      Complex<V>*in = room.get(), *out = in + points_ + 1;
      for (int64_t first = begin * width; first < end * width; first += width) {
        const auto count = static_cast<int>(std::min(width, lines - first));
        vectorized([&] { load(first, count, in, *plan); });
        plan->run(in, out);
        vectorized([&] { store(first, count, out, *plan); });
      }
    });
  }

  int64_t points() const { return points_; }

 private:
  static Lines<T> lines_of(const View& view, const Arguments& call, int parts) {
    const int dim = call.attributes.dim;
    const auto& sizes = call.operands[0].sizes;
    return {static_cast<T*>(view.data), view.sizes[dim],
            std::accumulate(sizes.begin() + dim + 1, sizes.end(), int64_t{1}, std::multiplies()), parts};
  }

  template <class V>
  void swap_parts(Complex<V>* x) const {
    for (int64_t k = 0; k < points_; ++k) x[k] = x[k].swapped();
  }

  template <class V>
  void load(int64_t first, int count, Complex<V>* x, const Plan<T>& plan) const {
    V* numbers = &x->re;
    from_.template move<true>(first, count, numbers, from_.parts * (op_ == Op::irfft ? length_ / 2 + 1 : length_));
    if (op_ == Op::irfft && is_halved_) return untangle<true>(x, points_, plan.half_turns());
    for (int64_t k = points_; op_ == Op::rfft && !is_halved_ && k-- > 0;) x[k] = {numbers[k], V{}};
    for (int64_t k = 1; op_ == Op::irfft && k <= points_ / 2; ++k) x[points_ - k] = x[k].conjugate();
    if (op_ == Op::irfft) x[0].im = V{};
    if (op_ == Op::ifft || op_ == Op::irfft) swap_parts(x);
  }

  template <class V>
  void store(int64_t first, int count, Complex<V>* x, const Plan<T>& plan) const {
    V* numbers = &x->re;
    if (op_ == Op::ifft || op_ == Op::irfft) swap_parts(x);
    if (op_ == Op::rfft && is_halved_) untangle<false>(x, points_, plan.half_turns());
    if (op_ == Op::rfft) x[0].im = V{};
    for (int64_t k = 0; op_ == Op::irfft && !is_halved_ && k < points_; ++k) numbers[k] = x[k].re;
    to_.template move<false>(first, count, numbers, to_.parts * to_.length);
  }

  Op op_;
  Lines<T> from_, to_;
  int64_t length_;
  bool is_halved_;
  int64_t points_;  // of the complex transform
};

template <class T>
void run_in(Op op, const Arguments& call) {
  const View& signals = call.operands[0];
  if (signals.batch(0) == 0) return;
  const int64_t lines = signals.batch(0) / signals.sizes[call.attributes.dim];
  const Transform<T> transform(op, call);
  const bool fills_lanes = 2 * lines >= lanes<T> && transform.points() <= longest_in_lanes;
  fills_lanes ? transform.template run<Vector<T>>(lines) : transform.template run<T>(lines);
}

template <Op op>
void run(const Arguments& call, std::span<std::byte> /*workspace*/) {
  ir::real_type(call.operands[0].dtype) == f32 ? run_in<float>(op, call) : run_in<double>(op, call);
}

}  // namespace
}  // namespace fft

const CpuEntry fft_on_cpu{no_workspace, fft::run<ir::Op::fft>};
const CpuEntry ifft_on_cpu{no_workspace, fft::run<ir::Op::ifft>};
const CpuEntry rfft_on_cpu{no_workspace, fft::run<ir::Op::rfft>};
const CpuEntry irfft_on_cpu{no_workspace, fft::run<ir::Op::irfft>};

}  // namespace braze::runtime
