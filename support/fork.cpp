#include "support/fork.hpp"

#include <pthread.h>

namespace braze::support {
namespace {

constexpr int holder_bits = 20;
constexpr uint32_t exclusive = (1U << holder_bits) - 1;  // in place of a number of holders

struct Gate {
  static constexpr int closed = -1;

  std::atomic<int> sections = 0;  // or `closed`, during a fork
  std::atomic<int> waiting_forks = 0;
  std::atomic<uint32_t> generation = 0;
};

Gate& gate() {
  static constinit Gate instance;
  return instance;
}

bool& is_survivor() {
  thread_local bool flag = false;
  return flag;
}

/// Waits until `next` gives a new value for the state, and stores that.
template <class Word, class Next>
void advance(std::atomic<Word>& state, const Next& next) {
  for (Word seen = state.load(std::memory_order_relaxed);;) {
    const Word wanted = next(seen);
    if (wanted == seen) {
      state.wait(seen);
      seen = state.load(std::memory_order_relaxed);
    } else if (state.compare_exchange_weak(seen, wanted)) {
      return;
    }
  }
}

void close_gate() {
  ++gate().waiting_forks;
  advance(gate().sections, [](int sections) { return sections == 0 ? Gate::closed : sections; });
}

void open_gate_in_parent() {
  --gate().waiting_forks;
  gate().sections = 0;
  gate().waiting_forks.notify_all();
  gate().sections.notify_all();
}

void open_gate_in_child() {
  gate().waiting_forks = 0;
  gate().sections = 0;
  ++gate().generation;
  is_survivor() = true;
}

// When the library is loaded, since a host that has run OpenMP may fork before it first calls Braze.
[[gnu::constructor]] void watch_forks() { pthread_atfork(close_gate, open_gate_in_parent, open_gate_in_child); }

uint32_t stamp() { return fork_generation() << holder_bits; }

uint32_t holders_in(uint32_t state) { return (state & ~exclusive) == stamp() ? state & exclusive : 0; }

}  // namespace

void NoFork::enter() {
  advance(gate().sections, [](int sections) { return sections == Gate::closed ? sections : sections + 1; });
}

void NoFork::leave() {
  if (--gate().sections == 0 && gate().waiting_forks > 0) gate().sections.notify_all();
}

void NoFork::give_way() {
  while (const int forks = gate().waiting_forks) gate().waiting_forks.wait(forks);
}

uint32_t fork_generation() { return gate().generation.load(std::memory_order_relaxed); }

bool has_survived_fork() { return is_survivor(); }

void JobMutex::lock() {
  advance(state_, [](uint32_t state) { return holders_in(state) == 0 ? stamp() | exclusive : state; });
}

void JobMutex::unlock() {
  state_ = 0;
  state_.notify_all();
}

void JobMutex::lock_shared() {
  advance(state_, [](uint32_t state) {
    const uint32_t holders = holders_in(state);
    return holders == exclusive ? state : stamp() | (holders + 1);
  });
}

void JobMutex::unlock_shared() {
  if ((--state_ & exclusive) == 0) state_.notify_all();
}

}  // namespace braze::support
