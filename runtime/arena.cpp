#include "runtime/arena.hpp"

#include <algorithm>

#include "ir/expr/bounds.hpp"
#include "ir/expr/estimate.hpp"
#include "runtime/host/memory_pool.hpp"

namespace braze::runtime {
namespace {

// Looking only at the slots freed last keeps planning linear, and those are the ones still in cache.
constexpr ptrdiff_t slots_considered = 64;

std::vector<int> temporaries_of(const fusion::Program& program, const fusion::Step& step) {
  auto [arrays, written] = accesses_of(step);
  arrays.insert(arrays.end(), written.begin(), written.end());
  std::erase_if(arrays, [&](int array) { return program.arrays[array].role != fusion::Array::Role::temporary; });
  return arrays;
}

/// Takes the free slot that is nearest in size, and enlarges it if need be.
int take_slot(Arena& arena, std::vector<int>& free, const ir::Expr& bytes) {
  auto best = free.end();
  ir::Estimate least_difference = std::numeric_limits<double>::infinity();
  for (auto slot = free.end() - std::min(std::ssize(free), slots_considered); slot != free.end(); ++slot) {
    const ir::Expr& has = arena.slot_bytes[*slot];
    const ir::Estimate difference = ir::estimate(has - bytes);
    if (seems(difference <= least_difference) &&
        (ir::provably_at_most(bytes, has) || ir::provably_at_most(has, bytes))) {
      least_difference = difference;
      best = slot;
    }
  }
  if (best == free.end()) {
    arena.slot_bytes.push_back(bytes);
    return static_cast<int>(arena.slot_bytes.size()) - 1;
  }
  const int slot = *best;
  free.erase(best);
  arena.slot_bytes[slot] = ir::max(arena.slot_bytes[slot], bytes);
  return slot;
}

}  // namespace

Arena plan_arena(const fusion::Program& program) {
  std::vector<std::vector<int>> touched;
  std::vector<size_t> last_step(program.arrays.size());
  for (const fusion::Step& step : program.steps) {
    for (const int array : touched.emplace_back(temporaries_of(program, step))) last_step[array] = touched.size();
  }

  Arena arena{{}, std::vector(program.arrays.size(), -1)};
  std::vector<int> free;
  for (size_t step = 0; step < touched.size(); ++step) {
    for (const int array : touched[step]) {
      if (arena.slots[array] < 0) arena.slots[array] = take_slot(arena, free, program.arrays[array].bytes());
    }
    for (const int array : touched[step]) {
      if (last_step[array] != step + 1) continue;
      last_step[array] = 0;  // a step may name it twice
      free.push_back(arena.slots[array]);
    }
  }
  for (ir::Expr& bytes : arena.slot_bytes) bytes = ir::ceildiv(bytes, cache_line) * cache_line;
  return arena;
}

}  // namespace braze::runtime
