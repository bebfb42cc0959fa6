// The schedule is as uneven as CUDA allows: one warp runs all the way to the block's next barrier before another
// starts, and one lane all the way to the warp's next shuffle, each in a random order.
#include "emulator/block.hpp"

#include <algorithm>
#include <numeric>
#include <span>

#include "emulator/fiber.hpp"
#include "emulator/hooks.hpp"

namespace emulator {

struct Position {
  Dimensions thread, block, block_size, grid_size;
};

extern "C" {
EMULATOR_EXPORT Position emulated_position;
}

namespace {

constexpr unsigned whole_warp = 0xffffffff;
constexpr uint64_t poisoned_value = ~uint64_t{0};

enum class State : uint8_t { unstarted, running, at_warp_barrier, at_block_barrier, finished };

struct Thread {
  Dimensions index;
  unsigned lane = 0;
  State state = State::unstarted;
  int line = 0;  // of the barrier that it waits at
  Fiber* fiber = nullptr;
  unsigned mask = 0, source_lane = 0, gatherings = 0;
  bool has_whole_warp = false;
  uint64_t offered = 0, received = 0;
};

// The launch in progress.
const Kernel* kernel = nullptr;
void* const* kernel_arguments = nullptr;
Thread* running = nullptr;
bool abandoned = false;

struct Fibers {
  std::vector<std::unique_ptr<Fiber>> all;
  std::vector<Fiber*> idle;  // a stack, so that a kernel without barriers keeps to one fiber
};

Dimensions index_of(uint64_t linear, const Dimensions& size) {
  return {static_cast<unsigned>(linear % size.x), static_cast<unsigned>(linear / size.x % size.y),
          static_cast<unsigned>(linear / size.x / size.y)};
}

/// A random permutation of [0, count) that takes no memory, since a grid can be huge.
class Order {
 public:
  explicit Order(uint64_t count) : count_(count), next_(chance()() % count), step_(chance()() % count) {
    while (std::gcd(step_, count_) != 1) ++step_;
  }

  uint64_t next() {
    next_ += step_;
    if (next_ >= count_) next_ -= count_;
    return next_;
  }

 private:
  uint64_t count_, next_, step_;
};

void thread_body() {
  kernel->run(kernel_arguments);
  running->state = State::finished;
}

void wait_at(State barrier, int line) {
  running->state = barrier;
  running->line = line;
  running->fiber->pause();
}

void step(Thread& thread) {
  auto& fibers = lasting<Fibers>();
  const bool starts = thread.state == State::unstarted;
  if (starts) {
    if (fibers.idle.empty()) fibers.idle.push_back(fibers.all.emplace_back(std::make_unique<Fiber>()).get());
    thread.fiber = fibers.idle.back();
    fibers.idle.pop_back();
  }
  running = &thread;
  thread.state = State::running;
  emulated_position.thread = thread.index;
  watch_thread(thread.fiber->stack());
  starts ? thread.fiber->start(thread_body) : thread.fiber->resume();
  if (abandoned) {
    const Failure& failure = lasting<Failure>();
    fail(failure.status, "thread ", thread.index, " of block ", emulated_position.block, ": ", failure.reason);
  }
  if (thread.state == State::finished) fibers.idle.push_back(thread.fiber);
}

/// Where all the live threads wait, or `finished` if there are none.
State meeting_point(std::span<const Thread> threads) {
  const Thread* first = nullptr;
  for (const Thread& thread : threads) {
    if (thread.state == State::finished) continue;
    if (first == nullptr) first = &thread;
    if (thread.state != first->state || thread.line != first->line) {
      fail(CUDA_ERROR_LAUNCH_FAILED, "in block ", emulated_position.block, ", thread ", first->index, " waits at line ",
           first->line, " and thread ", thread.index, " at line ", thread.line);
    }
  }
  return first == nullptr ? State::finished : first->state;
}

/// Lets the lanes go on whose whole mask has arrived, and says whether there were any.
bool release_lanes(std::span<Thread> lanes) {
  unsigned live = 0, released = 0;
  for (const Thread& lane : lanes) live |= static_cast<unsigned>(lane.state != State::finished) << lane.lane;
  for (const Thread& first : lanes) {
    if (first.state != State::at_warp_barrier || (first.mask & live & ((1U << first.lane) - 1)) != 0) continue;
    auto has_come = [&](const Thread& lane) {
      return ((first.mask & live) >> lane.lane & 1) == 0 ||
             (lane.state == first.state && lane.mask == first.mask && lane.line == first.line);
    };
    if (std::ranges::all_of(lanes, has_come)) released |= first.mask & live;
  }
  for (Thread& lane : lanes) {
    if ((released >> lane.lane & 1) == 0) continue;
    const bool is_present = ((lane.mask & live) >> lane.source_lane & 1) != 0;
    lane.received = is_present ? lanes[lane.source_lane].offered : poisoned_value;
    lane.has_whole_warp = live == whole_warp;
    lane.state = State::running;
  }
  return released != 0;
}

void run_warp(std::span<Thread> lanes) {
  for (Thread& lane : lanes) {
    if (lane.state == State::at_block_barrier) lane.state = State::running;
  }
  do {
    Order order(lanes.size());
    for (size_t left = lanes.size(); left > 0; --left) {
      if (Thread& lane = lanes[order.next()]; lane.state <= State::running) step(lane);
    }
  } while (release_lanes(lanes));
  require(meeting_point(lanes) != State::at_warp_barrier, "the masks of a warp's lanes disagree",
          CUDA_ERROR_LAUNCH_FAILED);
}

void run_block(std::span<Thread> threads) {
  for (Thread& thread : threads) thread.state = State::unstarted;
  watch_block();
  const size_t warps = (threads.size() + warp_size - 1) / warp_size;
  do {
    Order order(warps);
    for (size_t left = warps; left > 0; --left) {
      const size_t first = order.next() * warp_size;
      run_warp(threads.subspan(first, std::min<size_t>(warp_size, threads.size() - first)));
    }
  } while (meeting_point(threads) != State::finished);
}

}  // namespace

void run_grid(const Launch& launch, void* const* arguments) {
  kernel = launch.kernel;
  kernel_arguments = arguments;
  abandoned = false;
  auto& fibers = lasting<Fibers>();
  fibers.idle.clear();  // an abandoned launch does not give its fibers back
  for (const auto& fiber : fibers.all) fibers.idle.push_back(fiber.get());

  std::vector<Thread> threads(launch.block.count());
  for (unsigned i = 0; i < threads.size(); ++i) threads[i] = {index_of(i, launch.block), i % warp_size};
  emulated_position.block_size = launch.block;
  emulated_position.grid_size = launch.grid;
  watch_launch(launch, {std::bit_cast<uintptr_t>(&emulated_position), sizeof emulated_position});
  Order order(launch.grid.count());
  for (uint64_t left = launch.grid.count(); left > 0; --left) {
    emulated_position.block = index_of(order.next(), launch.grid);
    run_block(threads);
  }
}

const WarpWords& gather_in_warp(const LaneWords& own, int line) {
  // A lane may offer its next words while others still read these.
  static std::array<WarpWords, 2> words;
  WarpWords& turn = words[running->gatherings++ % 2];
  turn[running->lane] = own;
  running->mask = whole_warp;
  wait_at(State::at_warp_barrier, line);
  if (!running->has_whole_warp)
    abandon({CUDA_ERROR_LAUNCH_FAILED, "an aligned instruction lacks some lanes of its warp"});
  return turn;
}

void abandon(Failure&& failure) {
  lasting<Failure>() = std::move(failure);
  abandoned = true;
  running->fiber->pause();
  std::abort();  // never resumed
}

extern "C" {

EMULATOR_EXPORT unsigned emulated_lane() { return running->lane; }

EMULATOR_EXPORT void emulated_sync_block(int line) { wait_at(State::at_block_barrier, line); }

EMULATOR_EXPORT uint64_t emulated_sync_warp(unsigned mask, uint64_t offer, unsigned source_lane, int line) {
  if ((mask >> running->lane & 1) == 0) abandon({CUDA_ERROR_LAUNCH_FAILED, "a lane is not in its own mask"});
  running->mask = mask;
  running->offered = offer;
  running->source_lane = source_lane;
  wait_at(State::at_warp_barrier, line);
  return running->received;
}
}

}  // namespace emulator
