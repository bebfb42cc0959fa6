// Loops of plain C++ over 1,000 and 10,000 rows of 512: the time to compile them and to run them.
#include <algorithm>
#include <braze/braze.hpp>
#include <chrono>
#include <cstdio>

namespace {

namespace bz = braze;
using bz::Tensor;

Tensor write_rows(const Tensor& x) {
  const Tensor y = bz::zeros_like(x);
  for (int64_t i = 0; i < x.size(0); ++i) bz::select(y, 0, i).copy_(bz::select(x, 0, i) * 2);
  return y;
}

Tensor unbind_gradient(const Tensor& x) {
  return bz::grad([](const Tensor& rows) {
    Tensor total = 0.0;
    for (const Tensor& row : bz::unbind(rows, 0)) total = total + bz::sum(row * row);
    return total;
  })(x);
}

Tensor recurrence(const Tensor& x) {
  const Tensor weight = bz::eye(64) / 2;
  std::vector states{bz::zeros({8, 64})};
  for (const Tensor& row : bz::unbind(x, 0))
    states.push_back(bz::tanh(bz::matmul(states.back(), weight) + bz::reshape(row, {8, 64})));
  return bz::stack(states);
}

double milliseconds(const std::function<Tensor(const Tensor&)>& function, const Tensor& x, int calls) {
  std::vector<std::chrono::duration<double, std::milli>> times;
  for (int call = 0; call < calls; ++call) {
    const auto start = std::chrono::steady_clock::now();
    function(x);
    times.emplace_back(std::chrono::steady_clock::now() - start);
  }
  return std::ranges::min(times).count();
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  bz::set_cache_dir({});
  std::printf("%-16s %6s %8s %9s %8s %13s\n", "program", "rows", "kernels", "first, s", "call, ms", "temporary, MB");
  for (const auto& [name, program] :
       {std::pair{"write_rows", &write_rows}, {"unbind_gradient", &unbind_gradient}, {"recurrence", &recurrence}}) {
    for (const int64_t rows : {1'000, 10'000}) {
      const Tensor x = bz::randn({rows, 512});
      const auto function = bz::jit(program);
      const double first = milliseconds(function, x, 1) / 1000;
      const double call = milliseconds(function, x, 10);
      std::printf("%-16s %6ld %8ld %9.2f %8.1f %13.1f\n", name, rows, function.stats().kernels_compiled, first, call,
                  static_cast<double>(function.explain(x).temporary_bytes) / 1e6);
      std::fflush(stdout);
    }
  }
}
