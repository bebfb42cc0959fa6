// The short-time transform, and its windows.
#include <numbers>

#include "braze/ops.hpp"
#include "frontend/ops/common/views.hpp"
#include "frontend/tracing/devices.hpp"

namespace braze {

using namespace frontend;

namespace {

struct Framing {
  int64_t hop, width;
  Tensor window;  // in the middle of a frame
};

Framing framing_of(const Tensor& x, int64_t n_fft, const auto& options) {
  const int64_t hop = options.hop_length.value_or(n_fft / 4), width = options.win_length.value_or(n_fft);
  if (hop < 1 || width < 1 || width > n_fft)
    reject("needs 0 < hop_length and 0 < win_length <= n_fft, and they are {}, {} and {}", hop, width, n_fft);
  const Tensor window = options.window ? *options.window : ones({width}, {ir::real_type(x.dtype())});
  require_shape(window, "window", {width});
  return {hop, width, among_zeros(window, 0, n_fft, (n_fft - width) / 2)};
}

fft::Norm norm_of(bool is_normalized) { return is_normalized ? fft::Norm::ortho : fft::Norm::backward; }

/// The sum of the weights, each times the cosine of its multiple of the phase.
Tensor cosine_window(const Dim& length, const WindowOptions& options, std::initializer_list<double> weights) {
  work_on(options.device);
  require_sizes({length});
  const DType dtype = options.dtype.value_or(f32);
  if (!is_floating_point(dtype)) reject("makes floating-point numbers, and was asked for {}", to_string(dtype));
  const Tensor phase = cast(iota(length), f64) * (2 * std::numbers::pi) / (options.periodic ? length : length - 1);
  Tensor total = 0;
  for (int multiple = 0; const double weight : weights) total = total + weight * cos(phase * multiple++);
  return cast(where(Tensor(length) == 1, 1, total), dtype);
}

}  // namespace

Tensor stft(const Tensor& x, int64_t n_fft, const StftOptions& options) {
  BRAZE_OPERATOR(stft, x, n_fft, options);
  require_rank(x, "signal", 1, 2);
  require_inexact(x);
  const auto [hop, width, window] = framing_of(x, n_fft, options);
  const Tensor padded =
      options.center ? squeeze(pad(unsqueeze(x, 0), {n_fft / 2, n_fft / 2}, {options.pad_mode}), 0) : x;
  if (padded.size(-1) < n_fft) reject("a signal of {} samples has no frame of {}", show(padded.size(-1)), n_fft);
  const Tensor frames = unfold(padded, -1, n_fft, hop) * window;
  const fft::LineOptions line{.norm = norm_of(options.normalized)};
  const bool is_onesided = options.onesided.value_or(!is_complex(frames.dtype()));
  return transpose(is_onesided ? fft::rfft(frames, line) : fft::fft(frames, line), -2, -1);
}

Tensor istft(const Tensor& x, int64_t n_fft, const IstftOptions& options) {
  constexpr double least_envelope = 1e-11;  // PyTorch's
  BRAZE_OPERATOR(istft, x, n_fft, options);
  require_rank(x, "spectrogram", 2, 3);
  if (!is_complex(x.dtype())) reject("needs a complex tensor, and got {}", to_string(x.dtype()));
  const auto [hop, width, window] = framing_of(x, n_fft, options);
  if (hop > width) reject("frames of {} that are {} apart leave gaps", width, hop);
  const bool is_onesided = options.onesided ? *options.onesided : x.size(-2) != n_fft;
  const Dim count = x.size(-1);
  if (x.size(-2) != (is_onesided ? n_fft / 2 + 1 : n_fft) || count == 0)
    reject("a spectrogram of shape {} has no frames of {} samples", show(x.shape()), n_fft);
  if (options.return_complex && is_onesided) reject("a complex signal needs both sides of its spectrum");
  if (!options.return_complex) reject_complex(window.dtype());

  const Tensor spectra = transpose(x, -2, -1);
  const fft::LineOptions line{.n = n_fft, .norm = norm_of(options.normalized)};
  const Tensor frames = options.return_complex ? fft::ifft(spectra, line) : fft::irfft(spectra, line);
  const Dim whole = n_fft + hop * (count - 1), start = options.center ? n_fft / 2 : 0;
  const Dim length = options.length.value_or(whole - 2 * start);
  require_sizes({length});
  auto overlapped = [&, step = hop](const Tensor& each) {
    return slice(sum_windows(each, static_cast<int>(each.dim()) - 2, whole, step, 1), -1, start, start + length);
  };
  const Tensor envelope = overlapped(spread_to(square(window), {count, n_fft}));
  check(abs(envelope) >= least_envelope, "the windows are zero at a sample, so they cannot be undone");
  const Tensor signal = overlapped(frames * window) / envelope;
  return among_zeros(signal, static_cast<int>(signal.dim()) - 1, length);
}

Tensor hann_window(const Dim& window_length, const WindowOptions& options) {
  BRAZE_OPERATOR(hann_window, window_length, options);
  return cosine_window(window_length, options, {0.5, -0.5});
}

Tensor hamming_window(const Dim& window_length, const WindowOptions& options) {
  BRAZE_OPERATOR(hamming_window, window_length, options);
  return cosine_window(window_length, options, {0.54, -0.46});
}

Tensor blackman_window(const Dim& window_length, const WindowOptions& options) {
  BRAZE_OPERATOR(blackman_window, window_length, options);
  return cosine_window(window_length, options, {0.42, -0.5, 0.08});
}

}  // namespace braze
