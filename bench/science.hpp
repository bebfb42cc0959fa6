// The programs of science.py.
#pragma once
#include <braze/braze.hpp>

namespace science {

namespace bz = braze;
using bz::Slice;
using bz::Tensor;

inline Tensor column(const Tensor& x) { return bz::unsqueeze(x, -1); }
inline Tensor apply(const Tensor& matrix, const Tensor& x) { return bz::squeeze(bz::matmul(matrix, column(x)), -1); }

/// One prediction and one update. The state is the last column of the result, after its covariance.
inline Tensor kalman(const Tensor& x, const Tensor& p, const Tensor& z, const Tensor& f, const Tensor& h) {
  const Tensor guess = apply(f, x), spread = bz::matmul(bz::matmul(f, p), bz::adjoint(f)) + 0.01 * bz::eye(6);
  const Tensor seen = bz::matmul(h, spread), noise = bz::matmul(seen, bz::adjoint(h)) + bz::eye(3);
  const Tensor gain = bz::adjoint(bz::linalg::solve(noise, seen));
  return bz::cat({spread - bz::matmul(gain, seen), column(guess + apply(gain, z - apply(h, guess)))}, -1);
}

inline Tensor matrix_of(const std::vector<std::vector<Tensor>>& rows) {
  std::vector<Tensor> stacked;
  stacked.reserve(rows.size());
  for (const std::vector<Tensor>& row : rows) stacked.push_back(bz::stack(row, -1));
  return bz::stack(stacked, -2);
}

/// Euler's equations, in the world's frame.
inline Tensor rigid_bodies(const Tensor& turn, const Tensor& moments, const Tensor& spin, const Tensor& torque) {
  const std::vector<Tensor> q = bz::unbind(turn / bz::norm(turn, 2, -1, {.keepdim = true}), -1);
  const auto& [w, x, y, z] = std::tie(q[0], q[1], q[2], q[3]);
  const Tensor r = matrix_of({{1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)},
                              {2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)},
                              {2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)}});
  const Tensor inertia = bz::matmul(r * bz::unsqueeze(1 + moments * moments, -2), bz::adjoint(r));
  return spin + 0.01 * bz::linalg::solve(inertia, torque - bz::linalg::cross(spin, apply(inertia, spin)));
}

inline constexpr int stiff_steps = 20;
inline constexpr float stiff_step = 1e-3;

/// Robertson's reactions, by the linearly implicit Euler method.
inline Tensor stiff_ensemble(const Tensor& first, const Tensor& rates) {
  const Tensor a = 0.04 * rates[{Slice(), 0}], b = 1e4 * rates[{Slice(), 1}], c = 3e3 * rates[{Slice(), 2}];
  auto step = [&](const Tensor& state, std::tuple<>) {
    const Tensor x = state[{Slice(), 0}], y = state[{Slice(), 1}], z = state[{Slice(), 2}];
    const Tensor slope = bz::stack({b * y * z - a * x, a * x - b * y * z - c * y * y, c * y * y}, -1);
    const Tensor jacobian = matrix_of({{-a, b * z, b * y}, {a, -b * z - 2 * c * y, -b * y}, {0 * a, 2 * c * y, 0 * a}});
    return std::pair(state + bz::linalg::solve(bz::eye(3) - stiff_step * jacobian, stiff_step * slope), std::tuple());
  };
  return bz::scan(step, first, std::tuple(), {.length = stiff_steps}).first;
}

/// A step of the vorticity of a periodic flow.
inline Tensor spectral_step(const Tensor& vorticity) {
  constexpr std::complex<double> i(0, 1);
  const bz::Dim n = vorticity.size(0);
  const Tensor kx = column(bz::fft::fftfreq(n) * n), ky = bz::fft::rfftfreq(n) * n, k2 = kx * kx + ky * ky;
  const Tensor w = bz::fft::rfft2(vorticity), stream = w / bz::where(k2 == 0, 1, k2);
  auto slope = [&](const Tensor& field, const Tensor& k) { return bz::fft::irfft2(i * k * field); };
  const Tensor advection = slope(stream, ky) * slope(w, kx) - slope(stream, kx) * slope(w, ky);
  return bz::fft::irfft2((w - 0.01 * bz::fft::rfft2(advection)) * bz::exp(-1e-4 * k2));
}

inline Tensor spectrogram(const Tensor& sound) {
  const Tensor spectra = bz::stft(sound, 400, {.hop_length = 160, .window = bz::hann_window(400)});
  return bz::log1p(bz::square(bz::real(spectra)) + bz::square(bz::imag(spectra)));
}

/// The predicted mean.
inline Tensor gaussian_process(const Tensor& x, const Tensor& y, const Tensor& queries) {
  auto kernel = [&](const Tensor& a) { return bz::exp(-0.5 * bz::sum(bz::square(bz::unsqueeze(a, 1) - x), -1)); };
  const Tensor factor = bz::linalg::cholesky(kernel(x) + bz::eye(x.size(0)));
  return bz::matmul(kernel(queries), bz::cholesky_solve(column(y), factor));
}

/// A camera's turn and shift, its focal length and distortion, and a point.
inline Tensor project(const Tensor& v) {
  const Tensor turn = v[Slice(0, 3)], point = v[Slice(9, 12)];
  const Tensor angle = bz::sqrt(bz::sum(turn * turn)), axis = turn / angle;
  const Tensor seen = point * bz::cos(angle) + bz::linalg::cross(axis, point) * bz::sin(angle) +
                      axis * (bz::sum(axis * point) * (1 - bz::cos(angle))) + v[Slice(3, 6)];
  const Tensor plane = seen[Slice(0, 2)] / (seen[2] + 20), r2 = bz::sum(plane * plane);
  return plane * (v[6] * (1 + r2 * (v[7] + r2 * v[8])));
}

inline Tensor bundle_jacobians(const Tensor& observations) { return bz::vmap(bz::jacrev(project))(observations); }

inline Tensor wave(const Tensor& u, const Tensor& before) {
  const Tensor around = bz::roll(u, {1}, 0) + bz::roll(u, {-1}, 0) + bz::roll(u, {1}, 1) + bz::roll(u, {-1}, 1);
  return 2 * u - before + 0.1 * (around - 4 * u);
}

inline constexpr int64_t cells = 256;

/// Cloud in cell, on a periodic grid.
inline Tensor deposit(const Tensor& x, const Tensor& y, const Tensor& charge) {
  const Tensor i = bz::floor(x).to(bz::i64), j = bz::floor(y).to(bz::i64), s = x - bz::floor(x), t = y - bz::floor(y);
  Tensor grid = bz::zeros({cells * cells});
  for (const int64_t corner : {0, 1, 2, 3}) {
    const Tensor cell = ((i + corner / 2) & (cells - 1)) * cells + ((j + corner % 2) & (cells - 1));
    grid = bz::scatter_add(grid, 0, cell, charge * (corner / 2 == 0 ? 1 - s : s) * (corner % 2 == 0 ? 1 - t : t));
  }
  return grid;
}

inline Tensor principal_stresses(const Tensor& strain) { return bz::linalg::eigvalsh(strain + bz::adjoint(strain)); }

/// A step of the nonlinear Schrödinger equation, in two halves.
inline Tensor split_step(const Tensor& re, const Tensor& im) {
  constexpr std::complex<double> i(0, 1);
  const Tensor k = bz::fft::fftfreq(re.size(-1)), turned = bz::complex(re, im) * bz::exp(0.1 * i * (re * re + im * im));
  return bz::real(bz::fft::ifft(bz::fft::fft(turned) * bz::exp(-4.0 * i * k * k)));
}

/// The eccentric anomaly, by Newton's method.
inline Tensor kepler(const Tensor& mean, const Tensor& shape) {
  const Tensor e = 0.7 * bz::sigmoid(shape);
  auto step = [&](const Tensor& x, std::tuple<>) {
    return std::pair(x - (x - e * bz::sin(x) - mean) / (1 - e * bz::cos(x)), std::tuple());
  };
  return bz::scan(step, mean, std::tuple(), {.length = 6}).first;
}

}  // namespace science
