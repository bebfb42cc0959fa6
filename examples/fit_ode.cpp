// Recovers the four rates of a predator and its prey from their numbers over time. The integrator is differentiated as
// it stands, and Gauss and Newton's method does the fit.
#include <braze/braze.hpp>
#include <iostream>

namespace bz = braze;
using bz::Tensor;

namespace {

constexpr int steps = 200;
constexpr double dt = 0.02;

/// Lotka and Volterra's equations.
Tensor slope(const Tensor& rates, const Tensor& animals) {
  const Tensor prey = animals[0], predators = animals[1];
  return bz::stack({prey * (rates[0] - rates[1] * predators), predators * (rates[3] * prey - rates[2])});
}

/// Both populations after each step of the classical Runge-Kutta method.
Tensor simulate(const Tensor& rates) {
  auto step = [&](const Tensor& y, std::tuple<>) {
    const Tensor k1 = slope(rates, y), k2 = slope(rates, y + dt / 2 * k1);
    const Tensor k3 = slope(rates, y + dt / 2 * k2), k4 = slope(rates, y + dt * k3);
    const Tensor next = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4);
    return std::pair(next, next);
  };
  return bz::flatten(bz::scan(step, bz::ones({2}, {bz::f64}), std::tuple(), {.length = steps}).second);
}

BRAZE_JIT(improve, (Tensor rates, Tensor observed)->Tensor) {
  const Tensor jacobian = bz::jacfwd(simulate)(rates);
  const Tensor normal = bz::matmul(bz::transpose(jacobian, 0, 1), jacobian);
  return rates + bz::linalg::solve(normal, bz::matmul(observed - simulate(rates), jacobian));
}

}  // namespace

int main() try {
  const Tensor truth = bz::tensor({1.5, 1.0, 3.0, 1.0}), observed = simulate(truth);
  Tensor rates = bz::tensor({1.3, 1.1, 2.7, 0.9});
  for (int round = 1; round <= 8; ++round) {
    rates = improve(rates, observed);
    std::cout << "round " << round << ": " << rates << '\n';
  }
  const auto error = bz::amax(bz::abs(rates - truth)).item<double>();
  std::cout << "largest error: " << error << '\n';
  return error < 1e-9 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
