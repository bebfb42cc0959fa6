// Solves Korteweg and de Vries's equation, u_t + 6 u u_x + u_xxx = 0, on a ring by a Fourier spectral method. Two
// solitons run through each other, and the result is held to Hirota's exact solution.
#include <braze/braze.hpp>
#include <iostream>
#include <numbers>

namespace bz = braze;
using bz::Tensor;

namespace {

constexpr int points = 512, steps_each_round = 500, rounds = 8;
constexpr double length = 80, dt = 0.001, start = -2;

/// Twice the second derivative of log(tau), for solitons with the wave numbers `p` and `q`.
Tensor exact(const Tensor& x, double t) {
  constexpr double p = 1, q = 2, shift = (p - q) * (p - q) / ((p + q) * (p + q));
  auto log_tau = [&](const Tensor& at) {
    const Tensor a = bz::exp(p * at - p * p * p * t), b = bz::exp(q * at - q * q * q * t);
    return bz::log(1 + a + b + shift * a * b);
  };
  return 2 * bz::vmap(bz::hessian(log_tau))(x);
}

/// An integrating factor takes the stiff u_xxx exactly, and the classical Runge-Kutta method the rest.
Tensor advance(const Tensor& u) {
  const Tensor k = 2 * std::numbers::pi * bz::fft::rfftfreq(points, length / points, {bz::f64});
  const Tensor ik = bz::complex(bz::zeros_like(k), k), half = bz::exp(ik * k * k * dt / 2), whole = half * half;
  auto change = [&](const Tensor& v) { return -3 * dt * ik * bz::fft::rfft(bz::square(bz::fft::irfft(v))); };
  auto step = [&](const Tensor& v, std::tuple<>) {
    const Tensor a = change(v), b = change(half * (v + a / 2));
    const Tensor c = change(half * v + b / 2), d = change(whole * v + half * c);
    return std::pair(whole * v + (whole * a + 2 * half * (b + c) + d) / 6, std::tuple());
  };
  return bz::fft::irfft(bz::scan(step, bz::fft::rfft(u), std::tuple(), {.length = steps_each_round}).first);
}

}  // namespace

int main() try {
  const Tensor x = bz::arange(points, {bz::f64}) * (length / points) - length / 2;
  const auto run = bz::jit(advance);
  Tensor u = exact(x, start);
  double error = 0;
  for (int round = 1; round <= rounds; ++round) {
    const double t = start + round * steps_each_round * dt;
    u = run(u);
    error = bz::amax(bz::abs(u - exact(x, t))).item<double>();
    std::cout << "t = " << t << ": height " << bz::amax(u).item<double>() << ", largest error " << error << '\n';
  }
  return error < 1e-6 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
