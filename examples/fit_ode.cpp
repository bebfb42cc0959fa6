// Recovers the four rates of a predator and its prey from their numbers over time. The integrator is differentiated as
// it stands, and Levenberg and Marquardt's method does the fit.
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

/// A step that does not help is dropped, and the next one is damped more.
std::pair<Tensor, Tensor> improve(const Tensor& rates, const Tensor& damping, const Tensor& observed) {
  const Tensor jacobian = bz::jacfwd(simulate)(rates), residual = observed - simulate(rates);
  const Tensor normal = bz::matmul(bz::transpose(jacobian, 0, 1), jacobian);
  const Tensor tried = rates + bz::linalg::solve(normal * (1 + damping * bz::eye(4)), bz::matmul(residual, jacobian));
  const Tensor helps = bz::norm(observed - simulate(tried)) < bz::norm(residual);
  return {bz::where(helps, tried, rates), bz::where(helps, damping / 5, damping * 10)};
}

}  // namespace

int main() try {
  const Tensor truth = bz::tensor({1.5, 1.0, 3.0, 1.0}), observed = simulate(truth);
  Tensor rates = bz::tensor({1.3, 1.1, 2.7, 0.9}), damping = bz::ones({}, {bz::f64});
  const auto step = bz::jit(improve);
  for (int round = 1; round <= 20; ++round) {
    std::tie(rates, damping) = step(rates, damping, observed);
    std::cout << "round " << round << ": " << rates << '\n';
  }
  const auto error = bz::amax(bz::abs(rates - truth)).item<double>();
  std::cout << "largest error: " << error << '\n';
  return error < 1e-9 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
