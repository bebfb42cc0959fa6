#include "runtime/host/parallel.hpp"

#include <omp.h>

#include <strings.h>
#include <latch>
#include <thread>
#include <vector>

#include "runtime/host/hot_team.hpp"
#include "runtime/host/memory_pool.hpp"
#include "runtime/host/settings.hpp"
#include "support/environment.hpp"

namespace braze::runtime {
namespace {

// About five microseconds of vector code, which is a few times what it takes to start and join a waiting thread.
constexpr int64_t least_work_per_thread = int64_t{1} << 17;
// Taking a piece over costs a few trips between caches, and what it reads may be in the other thread's.
constexpr int64_t least_work_per_piece = 4 * least_work_per_thread;
constexpr int64_t most_pieces = 32;  // leaves a thread idle for a few percent of the time at most

/// How many of the threads can be had. libgomp ends the process if it cannot start one, so they are tried out first.
int affordable(int threads) {
  thread_local int proven = 1;
  if (threads <= proven) return threads;
  std::latch done(1);
  std::vector<std::jthread> trial;
  try {
    while (proven + std::ssize(trial) < threads) trial.emplace_back([&] { done.wait(); });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer will do
  }
  done.count_down();
  return proven += static_cast<int>(trial.size());
}

/// What the threads of a parallel region share. The atomics repeat the order that libgomp gives, where
/// ThreadSanitizer can see it.
struct Job {
  int64_t count;
  const RangeFunction& body;
  std::atomic<int> arrivals = 0;
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure = nullptr;

  void take_share() noexcept {
    (void)arrivals.load(std::memory_order_acquire);
    // OpenMP may grant fewer threads than were asked for, as it does inside a host's own parallel region.
    const int64_t team = omp_get_num_threads();
    const int thread = omp_get_thread_num();
    try {
      body(thread, share_start(count, team, thread), share_start(count, team, thread + 1));
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
    arrivals.fetch_add(1, std::memory_order_release);
  }
};

[[gnu::no_sanitize_thread]] void run_on_team(int threads, Job& job) {
#pragma omp parallel num_threads(threads) default(none) shared(job)
  job.take_share();
}

void run_job(int threads, Job& job) {
  threads = affordable(threads);
  job.arrivals.store(0, std::memory_order_release);
  run_on_team(threads, job);
  (void)job.arrivals.load(std::memory_order_acquire);
}

/// On the thread that a fork kept, libgomp would wait for ever for the team that was left behind. A new thread has
/// none yet, so one opens the parallel regions in its place.
class RegionOpener {
 public:
  /// Null if no thread can be started.
  static RegionOpener* get() {
    thread_local RegionOpener* opener = nullptr;  // NOLINT(*-avoid-non-const-global-variables)
    try {
      if (opener == nullptr || opener->generation_ != support::fork_generation()) opener = new RegionOpener;
      return opener;
    } catch (const std::exception&) {
      return nullptr;
    }
  }

  void run(int threads, Job& job) {
    job_ = &job;
    threads_ = threads;
    threads_.notify_one();
    threads_.wait(threads);
  }

 private:
  RegionOpener() { std::thread(&RegionOpener::serve, this).detach(); }

  [[noreturn]] void serve() {
    for (;;) {
      threads_.wait(0);
      run_job(threads_, *job_);
      threads_ = 0;
      threads_.notify_one();
    }
  }

  uint32_t generation_ = support::fork_generation();
  Job* job_ = nullptr;
  std::atomic<int> threads_ = 0;  // 0 while there is no job
};

}  // namespace

int& own_thread_limit() {
  thread_local int limit = 0;
  return limit;
}

int thread_limit() {
  if (own_thread_limit() > 0) return own_thread_limit();
  const int chosen = Settings::get().threads;
  return chosen > 0 ? chosen : omp_get_max_threads();
}

int threads_for(int64_t work, int64_t pieces) {
  const int64_t useful = std::min(work / least_work_per_thread, pieces);
  return useful <= 1 ? 1 : static_cast<int>(std::min<int64_t>(useful, thread_limit()));
}

void run_in_parallel(int threads, int64_t count, const RangeFunction& body) {
  if (HotTeam* team = HotTeam::current()) return team->run(threads, count, body);
  if (omp_get_active_level() >= omp_get_max_active_levels()) return body(0, 0, count);
  Job job{count, body};
  if (!support::has_survived_fork()) {
    run_job(threads, job);
  } else if (RegionOpener* opener = RegionOpener::get()) {
    opener->run(threads, job);
  } else {
    body(0, 0, count);
  }
  if (job.failure) std::rethrow_exception(job.failure);
}

// Where threads should not spin, or there are more of them than processors, libgomp's own waiting is better.
void with_hot_threads(int threads, const std::function<void()>& body) {
  static const bool is_passive =
      strcasecmp(std::string(support::environment("OMP_WAIT_POLICY")).c_str(), "passive") == 0;
  static const int processors = omp_get_num_procs();
  static std::atomic<int> in_teams = 0;
  if (threads <= 1 || is_passive || support::has_survived_fork()) return body();
  const std::shared_ptr<void> leave(nullptr, [threads](void*) { in_teams -= threads; });
  if (in_teams.fetch_add(threads) + threads > processors || omp_in_parallel() != 0) return body();
  HotTeam team(threads);
  run_in_parallel(threads, threads,
                  [&](int thread, int64_t, int64_t) { team.join(thread, omp_get_num_threads(), body); });
}

int64_t pieces_for(int64_t work, int threads) {
  return std::clamp<int64_t>(work / threads / least_work_per_piece, 1, most_pieces);
}

void balance_in_parallel(int threads, int64_t count, int64_t pieces, const RangeFunction& body) {
  struct alignas(cache_line) Range {
    std::atomic<int64_t> next;
    int64_t end = 0;
  };
  std::vector<Range> ranges(threads);
  for (int i = 0; i < threads; ++i) {
    ranges[i].next = share_start(count, threads, i);
    ranges[i].end = share_start(count, threads, i + 1);
  }
  const int64_t length = std::max<int64_t>(count / threads / pieces, 1);
  run_in_parallel(threads, threads, [&](int thread, int64_t own, int64_t) {
    for (int64_t i = own; i < own + threads; ++i) {
      auto& [next, end] = ranges[i % threads];
      while (next.load(std::memory_order_relaxed) < end) {
        const int64_t begin = next.fetch_add(length, std::memory_order_relaxed);
        if (begin < end) body(thread, begin, std::min(begin + length, end));
      }
    }
  });
}

void parallel_each(size_t count, const std::function<void(size_t)>& body) {
  const auto threads = static_cast<int>(std::min<size_t>(count, thread_limit()));
  std::atomic<size_t> next = 0;
  parallel_for(threads, threads, [&](int, int64_t, int64_t) {
    try {
      for (size_t item = next++; item < count; item = next++) body(item);
    } catch (...) {
      next = count;
      throw;
    }
  });
}

}  // namespace braze::runtime
