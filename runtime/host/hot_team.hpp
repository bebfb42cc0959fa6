// Threads that wait for the caller's parallel loops inside one OpenMP region. Handing them a loop takes less than half
// as long as opening a region for it, which counts where a plan has hundreds of short kernels.
#pragma once
#include <atomic>
#include <vector>

#include "runtime/host/memory_pool.hpp"
#include "runtime/host/parallel.hpp"

namespace braze::runtime {

class HotTeam {
 public:
  explicit HotTeam(int threads) : mailboxes_(threads) {}

  /// The one that the calling thread leads, if any.
  static HotTeam*& current();

  /// Each thread of the region calls this once. The first runs `body`, and the others its loops.
  void join(int thread, int size, const std::function<void()>& body);
  /// As `run_in_parallel`, on no more threads than the team has.
  void run(int threads, int64_t count, const RangeFunction& body);

 private:
  using State = int;  // which a thread can sleep on
  static constexpr State idle = 0, busy = 1, dismissed = 2;

  /// Two lines, since processors fetch them in pairs.
  struct alignas(2 * cache_line) Mailbox {
    std::atomic<State> state = idle;
    int64_t begin = 0, end = 0;
    const RangeFunction* body = nullptr;
    std::exception_ptr failure;

    void post(State next);
    State wait_while(State old) const;
    void work(int thread) noexcept;
  };

  std::vector<Mailbox> mailboxes_;
  int size_ = 1;
};

}  // namespace braze::runtime
