// A generator's state is an i64[2]: Philox's key, and the next stream that is unused. Each random operator takes one
// stream, and numbers its elements within it, so a value depends on neither the threads nor the fusion.
#pragma once
#include <atomic>
#include <cstdint>

namespace braze::runtime {

struct PhiloxState {
  int64_t key = 0, stream = 0;
};

/// All of this is atomic, so threads that share a generator never draw the same numbers.
class GeneratorRef {
 public:
  explicit GeneratorRef(void* state)
      : key_(static_cast<int64_t*>(state)[0]), stream_(static_cast<int64_t*>(state)[1]) {}

  void set(PhiloxState start) const {
    key_ = start.key;
    stream_ = start.stream;
  }
  /// Returns the state as it was.
  PhiloxState reserve(int64_t streams) const { return {key_, stream_.fetch_add(streams)}; }
  /// For a call that failed. It does nothing if another thread has drawn since.
  void rewind(PhiloxState reservation, int64_t streams) const {
    auto after = static_cast<int64_t>(static_cast<uint64_t>(reservation.stream) + streams);
    stream_.compare_exchange_strong(after, reservation.stream);
  }

 private:
  std::atomic_ref<int64_t> key_, stream_;
};

}  // namespace braze::runtime
