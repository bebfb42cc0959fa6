#include "runtime/parallel.hpp"

#include <omp.h>
#include <pthread.h>

#include "runtime/settings.hpp"

namespace braze::runtime {
namespace {

// About five microseconds of vector code, which is a few times what it takes to start and join a waiting thread.
constexpr int64_t least_work_per_thread = int64_t{1} << 17;

// libgomp would wait forever for the threads that a fork left behind, so a child of a threaded process stays serial.
std::atomic<bool>& is_forked_child() {
  static std::atomic<bool> flag = false;
  return flag;
}

}  // namespace

int& own_thread_limit() {
  thread_local int limit = 0;
  return limit;
}

int thread_limit() {
  if (is_forked_child()) return 1;
  if (own_thread_limit() > 0) return own_thread_limit();
  const int chosen = Settings::get().threads;
  return chosen > 0 ? chosen : omp_get_max_threads();
}

int threads_for(int64_t work, int64_t pieces) {
  const int64_t useful = std::min(work / least_work_per_thread, pieces);
  return useful <= 1 ? 1 : static_cast<int>(std::min<int64_t>(useful, thread_limit()));
}

void run_in_parallel(int threads, int64_t count, const RangeFunction& body) {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { is_forked_child() = true; });
#pragma omp parallel num_threads(threads) default(none) shared(count, body)
  {
    // OpenMP may grant fewer threads than were asked for, as it does inside a host's own parallel region.
    const int64_t team = omp_get_num_threads();
    const int thread = omp_get_thread_num();
    body(thread, share_start(count, team, thread), share_start(count, team, thread + 1));
  }
}

}  // namespace braze::runtime
