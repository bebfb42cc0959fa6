// The time and the memory that compiling takes, as graphs of several kinds grow: large_graphs [KIND ...]
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <braze/braze.hpp>
#include <chrono>
#include <cstdio>

namespace {

namespace bz = braze;
using bz::Tensor;
using Tensors = std::vector<Tensor>;

/// A program that repeats something once for each of its arguments, which are all f32[32, 32].
struct Kind {
  const char* name;
  Tensors (*program)(const Tensors&);
  bool is_dynamic = false;
};

Tensors chain(const Tensors& xs) {
  Tensor x = xs[0];
  for (size_t i = 0; i < xs.size(); ++i) x = x * x - x * static_cast<double>(i);
  return {x};
}

Tensors wide_sum(const Tensors& xs) {
  Tensor total = xs[0];
  for (const Tensor& x : xs) total = total + x;
  return {total};
}

Tensors fan_out(const Tensors& xs) {
  Tensors results;
  for (const Tensor& x : xs) results.push_back(bz::sum(x * xs[0], 1));
  return results;
}

Tensors network(const Tensors& weights) {
  Tensor x = weights[0];
  for (const Tensor& weight : weights) x = x + bz::softmax(bz::matmul(bz::tanh(x), weight), -1);
  return {x};
}

Tensors training(const Tensors& weights) {
  Tensors gradients = bz::grad([](const Tensors& each) { return bz::sum(network(each)[0]); })(weights);
  for (size_t i = 0; i < weights.size(); ++i) Tensor(weights[i]).sub_(gradients[i] * 0.1);
  return {};
}

Tensors stencil(const Tensors& xs) {
  const Tensor grid = bz::clone(xs[0]);
  for (size_t i = 0; i < xs.size(); ++i)
    bz::slice(grid, 0, 1, -1).copy_(bz::slice(grid, 0, 2) + bz::slice(grid, 0, 0, -2));
  return {grid};
}

Tensors lookups(const Tensors& tables) {
  Tensor x = tables[0];
  for (const Tensor& table : tables) x = bz::scatter_add(x, 0, x.to(bz::i64), bz::gather(table, 1, x.to(bz::i64)));
  return {x};
}

Tensors views(const Tensors& xs) {
  Tensor x = xs[0];
  for (size_t i = 0; i < xs.size(); ++i) x = bz::transpose(bz::reshape(x, {16, 64}), 0, 1);
  return {x + 1};
}

Tensors branches(const Tensors& xs) {
  Tensor x = xs[0];
  for (const Tensor& y : xs) x = bz::cond(bz::sum(x) > 0, [&] { return x * y; }, [&] { return x + y; });
  return {x};
}

constexpr std::array kinds{Kind{"chain", chain},     Kind{"wide_sum", wide_sum},      Kind{"fan_out", fan_out},
                           Kind{"network", network}, Kind{"symbolic", network, true}, Kind{"training", training},
                           Kind{"stencil", stencil}, Kind{"lookups", lookups},        Kind{"branches", branches},
                           Kind{"views", views}};

Tensors arguments(int64_t count) {
  Tensors made(count);
  std::ranges::generate(made, [] { return bz::empty({32, 32}); });
  return made;
}

double peak_megabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

void measure(const Kind& kind, int64_t nodes) {
  auto jitted = [&] { return bz::jit(kind.program, {.dynamic = kind.is_dynamic}); };
  auto nodes_at = [&](int64_t count) {
    const std::string trace = jitted().explain(arguments(count)).trace;
    return std::ranges::count(trace, '\n');
  };
  constexpr int64_t probe = 4;
  const Tensors given = arguments(nodes * probe / (nodes_at(2 * probe) - nodes_at(probe)));
  const double before = peak_megabytes();
  const auto function = jitted();
  const auto start = std::chrono::steady_clock::now();
  function.compile(given);
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  const double megabytes = peak_megabytes() - before;
  const bz::Stats stats = function.stats();
  std::printf("%-10s %8ld %8ld %9ld %9.2f %7.0f\n", kind.name, nodes, stats.kernels_compiled + stats.kernels_loaded,
              stats.kernels_compiled, seconds.count(), megabytes);
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that fails the one kind
  bz::set_cache_dir({});
  std::printf("%-10s %8s %8s %9s %9s %7s\n", "kind", "nodes", "kernels", "distinct", "seconds", "MB");
  for (const Kind& kind : kinds) {
    if (argc > 1 && std::count(argv + 1, argv + argc, std::string_view(kind.name)) == 0) continue;
    for (const int64_t nodes : {1'000, 10'000, 100'000}) {
      // Each has a process of its own, for its peak memory.
      std::fflush(stdout);
      const pid_t child = fork();
      if (child == 0) {
        measure(kind, nodes);
        return 0;
      }
      int status = 0;
      if (waitpid(child, &status, 0) != child || status != 0) {
        std::printf("%s failed\n", kind.name);
        break;
      }
    }
  }
}
