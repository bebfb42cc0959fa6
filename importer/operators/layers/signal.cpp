#include <numbers>

#include "importer/operators/operators.hpp"

namespace braze::importer {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

Tensor cosine_window(const Call& c, double constant, double first, double second) {
  const Dim size = c.size(0);
  const Tensor angles = c.range(size, f64) * full_turn / (c.flag("periodic", true) ? size : size - 1);
  return (constant - cos(angles) * first + cos(angles * 2) * second).to(c.dtype("output_datatype", f32));
}

Results hamming_window(const Call& c) {
  constexpr double older = 25.0 / 46;
  return c.opset() < 29 ? cosine_window(c, older, 1 - older, 0)
                        : cosine_window(c, c.real("alpha", 0.54), c.real("beta", 0.46), 0);
}

/// From [..., samples, 1 or 2] to [..., bins, 2], as products with the roots of unity of that order.
Tensor fourier_sums(const Call& c, const Tensor& x, const Dim& order, const Dim& bins, double direction) {
  const Tensor steps = unsqueeze(c.range(x.size(-2)), 1) * c.range(bins) % order;
  // The roots on the axes are exact, so the bins that must be real are.
  const Tensor angles = steps.to(f64) * (direction * full_turn) / order;
  const Tensor cosine = where((steps * 4 == order) | (steps * 4 == order * 3), 0, cos(angles)).to(x.dtype());
  const Tensor sine = where(steps * 2 == order, 0, sin(angles)).to(x.dtype());
  const Tensor real = select(x, -1, 0);
  if (x.size(-1) == 1) return stack({matmul(real, cosine), matmul(real, sine)}, -1);
  const Tensor imaginary = select(x, -1, 1);
  return stack({matmul(real, cosine) - matmul(imaginary, sine), matmul(real, sine) + matmul(imaginary, cosine)}, -1);
}

Results fourier_transform(const Call& c) {
  const int64_t given_axis = c.has(2) ? Call::only(c.integers(2)) : c.integer("axis", c.opset() < 20 ? 1 : -2);
  const int64_t axis = Call::wrap_axis(given_axis, c[0].dim());
  Tensor x = movedim(c[0].to(f64), axis, -2);  // so that the long sums are as exact as an FFT
  const bool is_inverse = c.flag("inverse"), is_onesided = c.flag("onesided"), gives_reals = is_inverse && is_onesided;
  const Dim usual = gives_reals ? (x.size(-2) - 1) * 2 : x.size(-2);
  const Dim length = c.has(1) ? c.size(1) : usual;
  x = narrow(x, -2, 0, detail::smaller(x.size(-2), gives_reals ? length / 2 + 1 : length));
  if (gives_reals) {
    const Tensor bins = unsqueeze(c.range(x.size(-2)), 1);
    x = where((bins == 0) | (bins * 2 == length), x, x * 2);  // the others stand for their mirror images too
  }
  Tensor result = fourier_sums(c, x, length, is_onesided && !is_inverse ? length / 2 + 1 : length, is_inverse ? 1 : -1);
  if (is_inverse) result = result / length;
  return movedim(gives_reals ? narrow(result, -1, 0, 1) : result, -2, axis).to(c[0].dtype());
}

Results short_time_fourier_transform(const Call& c) {
  const Tensor x = c[0].dim() == 2 ? unsqueeze(widened(c[0]), -1) : widened(c[0]);  // PyTorch leaves that dimension out
  const Dim usual = c.has(2) ? c[2].size(0) : x.size(1);
  const Dim length = c.has(3) ? c.size(3) : usual;
  Tensor frames = unfold(x, 1, length, Call::only(c.integers(1)));
  if (c.has(2)) frames = frames * c[2];
  return fourier_sums(c, transpose(frames, -1, -2), length, c.flag("onesided", true) ? length / 2 + 1 : length, -1)
      .to(c[0].dtype());
}

Results mel_weights(const Call& c) {
  const Dim bands = c.size(0), length = c.size(1);
  auto to_mel = [&](size_t input) { return log10(c.scalar(input).to(f64) / 700 + 1) * 2595; };
  const Tensor mels = c.range(bands + 2, f64) * ((to_mel(4) - to_mel(3)) / (bands + 2)) + to_mel(3);
  const Tensor edges = floor((pow(10, mels / 2595) - 1) * 700 * (length + 1) / c.scalar(2));
  const Tensor low = narrow(edges, 0, 0, bands), centre = narrow(edges, 0, 1, bands), high = narrow(edges, 0, 2, bands);
  const Tensor bins = unsqueeze(c.range(length / 2 + 1, f64), 1);
  const Tensor slopes = where(bins < centre, (bins - low) / (centre - low), (high - bins) / (high - centre));
  return where(bins == centre, 1, clamp_min(slopes, 0)).to(c.dtype("output_datatype", f32));
}

}  // namespace

Operators signal_operators() {
  return {
      {"BlackmanWindow", [](const Call& c) { return cosine_window(c, 0.42, 0.5, 0.08); }},
      {"DFT", fourier_transform},
      {"HammingWindow", hamming_window},
      {"HannWindow", [](const Call& c) { return cosine_window(c, 0.5, 0.5, 0); }},
      {"MelWeightMatrix", mel_weights},
      {"STFT", short_time_fourier_transform},
  };
}

}  // namespace braze::importer
