// braze_loops [--profile] [NAME ...] times some programs beside the plain loops that one would write for them, and
// prints a table. Those with Eigen's matrices run on all threads, and the others on one.
#include <omp.h>

#include <Eigen/Dense>
#include <cstdio>
#include <set>

#include "inputs.hpp"
#include "science.hpp"
#include "timing.hpp"

namespace {

namespace bz = braze;
using bz::Slice;
using bz::Tensor;

template <int rows, int columns = 1>
using Matrix = Eigen::Matrix<float, rows, columns, columns == 1 ? Eigen::ColMajor : Eigen::RowMajor>;

template <int rows, int columns = 1>
auto at(const float* all, int64_t position) {
  return Eigen::Map<const Matrix<rows, columns>>(all + position * rows * columns);
}

void kalman(int64_t count, const float* x, const float* p, const float* z, const float* shared_f, const float* shared_h,
            float* out) {
  const Matrix<6, 6> f = at<6, 6>(shared_f, 0);
  const Matrix<3, 6> h = at<3, 6>(shared_h, 0);
#pragma omp parallel for
  for (int64_t i = 0; i < count; ++i) {
    const Matrix<6> guess = f * at<6>(x, i);
    const Matrix<6, 6> spread = f * at<6, 6>(p, i) * f.transpose() + 0.01F * Matrix<6, 6>::Identity();
    const Matrix<3, 6> seen = h * spread;
    const Matrix<3, 3> noise = seen * h.transpose() + Matrix<3, 3>::Identity();
    const Matrix<6, 3> gain = (noise.inverse() * seen).transpose();
    Eigen::Map<Matrix<6, 7>> result(out + i * 42);
    result.leftCols<6>() = spread - gain * seen;
    result.col(6) = guess + gain * (at<3>(z, i) - h * guess);
  }
}

void stiff_ensemble(int64_t count, const float* first, const float* rates, float* out) {
#pragma omp parallel for
  for (int64_t i = 0; i < count; ++i) {
    const float a = 0.04F * rates[3 * i], b = 1e4F * rates[3 * i + 1], c = 3e3F * rates[3 * i + 2];
    Matrix<3> state = at<3>(first, i);
    for (int step = 0; step < science::stiff_steps; ++step) {
      const float x = state[0], y = state[1], z = state[2];
      const Matrix<3> slope(b * y * z - a * x, a * x - b * y * z - c * y * y, c * y * y);
      const Matrix<3, 3> jacobian{{-a, b * z, b * y}, {a, -b * z - 2 * c * y, -b * y}, {0, 2 * c * y, 0}};
      state += (Matrix<3, 3>::Identity() - science::stiff_step * jacobian).inverse() * (science::stiff_step * slope);
    }
    Eigen::Map<Matrix<3>>(out + 3 * i) = state;
  }
}

void wave(int64_t n, const float* __restrict u, const float* __restrict before, float* __restrict out) {
  for (int64_t i = 0; i < n; ++i) {
    const float *row = u + i * n, *up = u + (i + n - 1) % n * n, *down = u + (i + 1) % n * n;
    auto point = [&](int64_t j, int64_t left, int64_t right) {
      out[i * n + j] = 2 * row[j] - before[i * n + j] + 0.1F * (up[j] + down[j] + row[left] + row[right] - 4 * row[j]);
    };
    point(0, n - 1, 1);
    for (int64_t j = 1; j < n - 1; ++j) point(j, j - 1, j + 1);
    point(n - 1, n - 2, 0);
  }
}

Tensor padded_wave(const Tensor& u, const Tensor& before) {
  const Tensor p = bz::pad(bz::unsqueeze(u, 0), {1, 1, 1, 1}, {.mode = bz::PadMode::circular})[0];
  const Slice low(0, -2), middle(1, -1), high(2);
  return 2 * u - before + 0.1 * (p[{low, middle}] + p[{high, middle}] + p[{middle, low}] + p[{middle, high}] - 4 * u);
}

void deposit(int64_t count, const float* x, const float* y, const float* charge, float* __restrict grid) {
  constexpr int64_t cells = science::cells, last = cells - 1;
  std::fill_n(grid, cells * cells, 0);
  for (int64_t k = 0; k < count; ++k) {
    const auto i = static_cast<int64_t>(std::floor(x[k])), j = static_cast<int64_t>(std::floor(y[k]));
    const float s = x[k] - std::floor(x[k]), t = y[k] - std::floor(y[k]), q = charge[k];
    grid[(i & last) * cells + (j & last)] += q * (1 - s) * (1 - t);
    grid[(i & last) * cells + ((j + 1) & last)] += q * (1 - s) * t;
    grid[((i + 1) & last) * cells + (j & last)] += q * s * (1 - t);
    grid[((i + 1) & last) * cells + ((j + 1) & last)] += q * s * t;
  }
}

constexpr int orbit_steps = 100000;

/// Lorenz's system below its chaos, by the classical Runge-Kutta method.
template <class State, class Make>
State orbit_step(const State& v, const Make& make) {
  constexpr float h = 0x1p-10;
  auto slope = [&](const State& w) -> State {
    return make(10 * (w[1] - w[0]), w[0] * (14 - w[2]) - w[1], w[0] * w[1] - 2.5F * w[2]);
  };
  const State a = slope(v), b = slope(v + h / 2 * a), c = slope(v + h / 2 * b), d = slope(v + h * c);
  return v + h / 6 * (a + 2 * b + 2 * c + d);
}

Tensor orbit(const Tensor& first) {
  auto make = [](const auto&... each) { return bz::stack({each...}); };
  auto step = [&](const Tensor& v, std::tuple<>) { return std::pair(orbit_step(v, make), std::tuple()); };
  return bz::scan(step, first, std::tuple(), {.length = orbit_steps}).first;
}

void plain_orbit(int64_t /*three*/, const float* first, float* out) {
  Matrix<3> v = at<3>(first, 0);
  for (int step = 0; step < orbit_steps; ++step) v = orbit_step(v, [](auto... each) { return Matrix<3>(each...); });
  std::copy_n(v.data(), 3, out);
}

}  // namespace

int main(int argc, char** argv) try {
  std::set<std::string> names(argv + 1, argv + argc);
  const bool profiles = names.erase("--profile") > 0;
  auto compare = [&](const char* name, int threads, const auto& ours, const auto& theirs, const auto&... arguments) {
    constexpr int rounds = 201;
    constexpr double tolerance = 1e-3;
    if (!names.empty() && !names.contains(name)) return;
    bz::set_num_threads(threads);
    omp_set_num_threads(threads);
    const auto compiled = bz::jit(ours);
    const Tensor got = compiled(arguments...), want = bz::zeros_like(got);
    const auto size = static_cast<int64_t>(std::get<0>(std::tie(arguments...)).size(0));
    std::vector<double> braze, plain;
    for (int round = 0; round < rounds; ++round) {
      braze.push_back(seconds_of([&] { compiled(arguments...); }));
      plain.push_back(
          seconds_of([&] { theirs(size, arguments.template data_ptr<const float>()..., want.data_ptr<float>()); }));
    }
    if (!bz::allclose(got, want, {.rtol = tolerance, .atol = tolerance}))
      throw bz::Error(std::string(name) + " differs from its loop");
    std::printf("| %s | %d | %.0f | %.0f | %.2fx |\n", name, threads, median(braze) * 1e6, median(plain) * 1e6,
                median(plain) / median(braze));  // NOLINT(*-vararg)
    if (profiles) std::cout << compiled.explain(arguments...);
  };

  std::cout
      << "| Program | Threads | Braze, µs | The loop, µs | Braze over it |\n| --- | ---: | ---: | ---: | ---: |\n";
  const int all = bz::get_num_threads();
  Inputs in;
  const Tensor root = in.normal({10000, 6, 6});
  compare("kalman", all, science::kalman, kalman, in.normal({10000, 6}), bz::matmul(root, bz::adjoint(root)) / 6,
          in.normal({10000, 3}), in.normal({6, 6}) / 3, in.normal({3, 6}) / 3);
  compare("stiff_ensemble", all, science::stiff_ensemble, stiff_ensemble, bz::sigmoid(in.normal({10000, 3})),
          0.5 + bz::sigmoid(in.normal({10000, 3})));
  for (const auto& [suffix, n] : {std::pair("", 1000), {"_in_l2", 200}}) {
    compare((std::string("wave") + suffix).c_str(), 1, science::wave, wave, in.normal({n, n}), in.normal({n, n}));
    compare((std::string("padded_wave") + suffix).c_str(), 1, padded_wave, wave, in.normal({n, n}), in.normal({n, n}));
  }
  compare("deposit", 1, science::deposit, deposit, in.normal({1000000}) * 64, in.normal({1000000}) * 64,
          in.normal({1000000}));
  compare("orbit", 1, orbit, plain_orbit, bz::ones({3}));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
