#include "limits.hpp"

#include <omp.h>

#include <algorithm>
#include <array>
#include <braze/braze.hpp>
#include <cstring>
#include <limits>

namespace {

#if defined(__AVX512F__)
constexpr int vector_bytes = 64;
#elif defined(__AVX__)
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;
#endif
using Vector [[gnu::vector_size(vector_bytes)]] = float;

constexpr int chains = 12;  // enough to cover the latency of any core's multiply-adds
constexpr double probe_seconds = 0.1;
constexpr int streams = 4;
constexpr int fewest_tries = 3;
constexpr int64_t fewest_bytes = 1 << 18;  // with less, a probe would time the start of its threads

void keep(Vector value) { [[maybe_unused]] const volatile Vector kept = value; }

template <class Body>
double best_seconds(const Body& each_thread) {
  double best = std::numeric_limits<double>::infinity();
  const double deadline = omp_get_wtime() + probe_seconds;
  for (int tries = 0; tries < fewest_tries || omp_get_wtime() < deadline; ++tries) {
    const double start = omp_get_wtime();
#pragma omp parallel default(none) shared(each_thread)
    each_thread(omp_get_thread_num());
    best = std::min(best, omp_get_wtime() - start);
  }
  return best;
}

/// Each thread gets its share of the bytes, as `streams` runs of some length.
template <class Body>
double best_seconds_on(int64_t bytes, const Body& body) {
  const int64_t length = bytes / omp_get_max_threads() / streams / vector_bytes;
  const braze::Tensor memory = braze::ones({bytes / 4});
  auto* all = reinterpret_cast<Vector*>(memory.data_ptr<float>());
  return best_seconds([&](int thread) { body(all + thread * length * streams, length); });
}

}  // namespace

double seconds_to_compute(int64_t flops) {
  constexpr int steps = 1 << 18;
  const double seconds = best_seconds([](int thread) {
    const Vector factor = Vector{} + 1 / static_cast<float>(thread + 2);
    std::array<Vector, chains> sums{};
    for (int chain = 0; chain < chains; ++chain) sums[chain] += static_cast<float>(chain);
    for (int step = 0; step < steps; ++step) {
#pragma GCC unroll chains
      for (Vector& sum : sums) sum = sum * factor + factor;
    }
    std::ranges::for_each(sums, keep);
  });
  return seconds * static_cast<double>(flops) / (2.0 * steps * chains * vector_bytes / 4 * omp_get_max_threads());
}

double seconds_to_read(int64_t bytes) {
  return best_seconds_on(bytes, [](const Vector* first, int64_t length) {
    std::array<Vector, streams> sums{};
    for (int64_t i = 0; i < length; ++i) {
      for (int stream = 0; stream < streams; ++stream) sums[stream] += first[stream * length + i];
    }
    std::ranges::for_each(sums, keep);
  });
}

double seconds_to_move(int64_t bytes) {
  if (bytes < fewest_bytes) return 0;
  return std::min(seconds_to_read(bytes), best_seconds_on(bytes, [](Vector* first, int64_t length) {
                    std::memcpy(first, first + length * streams / 2, length * streams / 2 * vector_bytes);
                  }));
}
