// All of Braze's threads come from here.
#pragma once
#include <algorithm>
#include <cstdint>
#include <functional>

namespace braze::runtime {

/// The calling thread's own limit, which goes before the process's. 0 means none.
int& own_thread_limit();
int thread_limit();

/// How many threads are worth waking for `work` simple instructions that come in `pieces` pieces.
int threads_for(int64_t work, int64_t pieces);

/// Where share number `share` begins, when [0, count) is cut into `shares` that are as even as can be.
constexpr int64_t share_start(int64_t count, int64_t shares, int64_t share) {
  return count / shares * share + std::min(share, count % shares);
}

/// Cuts [0, count) into a range for each of at most `threads` threads. If `body` throws, so does this.
using RangeFunction = std::function<void(int thread, int64_t begin, int64_t end)>;
void run_in_parallel(int threads, int64_t count, const RangeFunction& body);

/// The same, but a thread that is through with its range takes over pieces of the others', `pieces` to a range. That
/// evens out uneven items, and threads that wake late or share their core.
void balance_in_parallel(int threads, int64_t count, int64_t pieces, const RangeFunction& body);

/// Runs `body` on the calling thread, while so many threads in all stay ready for its parallel loops.
void with_hot_threads(int threads, const std::function<void()>& body);

/// How many pieces each thread's part of the work is worth cutting into.
int64_t pieces_for(int64_t work, int threads);

/// Hands out items that each take long, but not equally so, such as kernels to compile. After an exception, it starts
/// no more.
void parallel_each(size_t count, const std::function<void(size_t)>& body);

template <class Body>
void parallel_for(int threads, int64_t count, const Body& body, int64_t pieces = 1) {
  if (threads <= 1) {
    body(0, 0, count);
  } else if (pieces <= 1 || count <= threads) {
    run_in_parallel(threads, count, std::cref(body));
  } else {
    balance_in_parallel(threads, count, pieces, std::cref(body));
  }
}

}  // namespace braze::runtime
