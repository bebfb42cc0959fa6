#include <algorithm>

#include "fusion/steps/arena.hpp"
#include "fusion/steps/steps.hpp"
#include "ir/expr/bounds.hpp"
#include "ir/expr/estimate.hpp"

namespace braze::fusion {
namespace {

// Looking only at the slots freed last keeps planning linear, and those are the ones still in cache.
constexpr ptrdiff_t slots_considered = 64;

// Threads share an array out by its rows. In a slot of another size, each would write lines that another core holds.
constexpr double most_misfit = 0.35;

/// Takes the free slot that is nearest in size, and enlarges it if need be. One below `cached_bytes` must nearly fit.
int take_slot(std::vector<ir::Expr>& slots, std::vector<int>& free, const ir::Expr& bytes, double cached_bytes) {
  auto best = free.end();
  ir::Estimate least_difference = std::numeric_limits<double>::infinity();
  for (auto slot = free.end() - std::min(std::ssize(free), slots_considered); slot != free.end(); ++slot) {
    const ir::Expr& has = slots[*slot];
    const ir::Estimate difference = ir::estimate(has - bytes);
    if (seems(ir::estimate(has) < cached_bytes) && seems(difference > ir::estimate(bytes) * most_misfit)) continue;
    if (seems(difference <= least_difference) &&
        (ir::provably_at_most(bytes, has) || ir::provably_at_most(has, bytes))) {
      least_difference = difference;
      best = slot;
    }
  }
  if (best == free.end()) {
    slots.push_back(bytes);
    return static_cast<int>(slots.size()) - 1;
  }
  const int slot = *best;
  free.erase(best);
  slots[slot] = ir::max(slots[slot], bytes);
  return slot;
}

/// Its bytes in whole lines, if it is to lie in the arena. Slots cannot be joined or divided, so with the many sizes of
/// a training step they would take a third more than is ever in use.
std::optional<int64_t> bytes_in_arena(const ir::Array& array, double cached_bytes) {
  constexpr int64_t least = 256 << 10, most = int64_t{1} << 40;  // past that, sums of them could overflow
  const ir::Expr bytes = ir::ceildiv(array.bytes(), cache_line) * cache_line;
  const bool suits = cached_bytes == 0 && bytes.is_constant() && bytes.constant() >= least && bytes.constant() <= most;
  return suits ? std::optional(bytes.constant()) : std::nullopt;
}

/// A slot starts wherever an array does.
void cut_into_slots(ir::Function& function, const std::map<int, int64_t>& starts, int64_t size) {
  std::map<int64_t, int> slots;
  for (const auto& [array, start] : starts) slots[start];
  for (auto slot = slots.begin(); slot != slots.end(); ++slot) {
    slot->second = static_cast<int>(function.slots.size());
    function.slots.emplace_back((std::next(slot) == slots.end() ? size : std::next(slot)->first) - slot->first);
  }
  for (const auto& [array, start] : starts) function.arrays[array].position = slots[start];
}

void assign_slots(const ir::Plan& plan, ir::Function& function, double cached_bytes) {
  std::vector<ir::Array>& arrays = function.arrays;
  std::vector<std::vector<int>> touched;
  std::vector<size_t> last_step(arrays.size());
  for (const ir::Step& step : function.steps) {
    auto [all, written] = plan.accesses_of(step);
    all.insert(all.end(), written.begin(), written.end());
    std::erase_if(all, [&](int array) { return arrays[array].role != ir::Array::Role::temporary; });
    for (const int array : touched.emplace_back(std::move(all))) last_step[array] = touched.size();
  }

  std::vector<int> free;
  Arena arena;
  std::map<int, int64_t> starts;
  for (size_t step = 0; step < touched.size(); ++step) {
    for (const int array : touched[step]) {
      if (arrays[array].position >= 0 || starts.contains(array)) continue;
      if (const std::optional<int64_t> bytes = bytes_in_arena(arrays[array], cached_bytes)) {
        starts[array] = arena.take(*bytes);
      } else {
        arrays[array].position = take_slot(function.slots, free, arrays[array].bytes(), cached_bytes);
      }
    }
    for (const int array : touched[step]) {
      if (last_step[array] != step + 1) continue;
      last_step[array] = 0;  // a step may name it twice
      if (const std::optional<int64_t> bytes = bytes_in_arena(arrays[array], cached_bytes)) {
        arena.give_back(starts[array], *bytes);
      } else {
        free.push_back(arrays[array].position);
      }
    }
  }
  for (ir::Expr& bytes : function.slots) bytes = ir::ceildiv(bytes, cache_line) * cache_line;
  cut_into_slots(function, starts, arena.size());
}

}  // namespace

void assign_slots(Program& program) {
  for (size_t i = 0; i < program.units.size(); ++i) {
    // Only around packed weights do threads keep their rows from kernel to kernel.
    const int64_t cached = program.units[i].stages.packed.empty() ? 0 : program.target.cores.shared_cache_bytes;
    assign_slots(program.plan, program.plan.functions[i], static_cast<double>(cached));
  }
}

}  // namespace braze::fusion
