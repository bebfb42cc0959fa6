// What running a program involves on every device.
#pragma once
#include <set>

#include "braze/detail/small_vector.hpp"
#include "runtime/arena.hpp"
#include "runtime/steps/executable.hpp"

namespace braze::runtime {

using Addresses = detail::SmallVector<void*, 32>;

/// The plans of a program's regions. Steps that share a region share its plan.
template <class Plan>
using RegionPlans = std::map<const fusion::Program*, std::unique_ptr<Plan>>;

/// The address of each array in one call.
template <class SlotAddress>
Addresses bind_arrays(const fusion::Program& program, const Arena& arena, const Bindings& bindings,
                      const SlotAddress& address_of_slot) {
  using Role = fusion::Array::Role;
  Addresses addresses;
  for (size_t i = 0; i < program.arrays.size(); ++i) {
    const fusion::Array& array = program.arrays[i];
    if (array.role == Role::temporary) {
      addresses.push_back(arena.slots[i] < 0 ? nullptr : address_of_slot(arena.slots[i]));
    } else {
      addresses.push_back((array.role == Role::parameter ? bindings.parameters : bindings.results)[array.position]);
    }
  }
  return addresses;
}

/// Calls `prepare` for each launch and its position, on several threads.
void prepare_launches(const fusion::Program& program,
                      const std::function<void(size_t, const fusion::Launch&)>& prepare);

void run_custom(const fusion::Custom& custom, const fusion::Program& program, std::span<void* const> arrays,
                std::span<const int64_t> symbols, Device device);

/// Adds the kernels of those of the step's regions that are not yet `explained`.
template <class Plan>
void explain_regions(const fusion::Step& step, const RegionPlans<Plan>& plans,
                     std::set<const fusion::Program*>& explained, std::span<const int64_t> symbols,
                     Explanation& explanation) {
  const auto* control = std::get_if<fusion::Control>(&step);
  if (control == nullptr) return;
  for (const auto& region : control->regions) {
    const fusion::Program* program = region.get();
    if (explained.insert(program).second) plans.at(program)->explain(symbols, explanation);
  }
}

/// Adds the temporary bytes, and why values pass through memory.
void explain_memory(const fusion::Program& program, const Arena& arena, std::span<const int64_t> symbols,
                    Explanation& explanation);

}  // namespace braze::runtime
