#include "ir/plan/plan.hpp"
#include "support/diagnostics.hpp"

namespace braze::ir {
namespace {

using support::require;

template <class Items>
const auto& at(const Items& items, int position, std::string_view what) {
  if (position < 0 || position >= std::ssize(items)) support::fail("there is no {} {}", what, position);
  return items[position];
}

void verify_launch(const Plan& plan, const Function& function, const Launch& launch) {
  const Kernel& kernel = at(plan.kernels, launch.kernel, "kernel");
  require(launch.bindings.size() == kernel.buffers.size() && launch.scalars.size() == kernel.scalars.size(),
          "a kernel gets a wrong number of arguments");
  for (size_t i = 0; i < kernel.buffers.size(); ++i) {
    const Buffer& buffer = kernel.buffers[i];
    const int index = launch.bindings[i].index;
    if (buffer.role == Buffer::Role::report) {
      at(function.checks, index, "check");
    } else if (buffer.role != Buffer::Role::scratch) {
      require(at(function.arrays, index, "array").type.dtype == buffer.dtype,
              "a buffer gets an array of another dtype");
    }
  }
}

int slots_reached(const Function& function, int id) {
  const Array& array = function.arrays[id];
  int count = 1;
  for (Expr rest = array.bytes() - function.slots[array.position]; rest.is_constant() && rest.constant() > 0; ++count)
    rest = rest - at(function.slots, array.position + count, "slot");
  return count;
}

void verify_function(const Plan& plan, int position) {
  const Function& function = plan.functions[position];
  std::vector<bool> is_written(function.arrays.size());
  std::vector<int> holders(function.slots.size(), -1);  // the array that each slot was last given to
  int tested = 0;
  for (const Step& step : function.steps) {
    if (const auto* launch = step.as<Launch>()) verify_launch(plan, function, *launch);
    if (const auto* test = step.as<TestChecks>()) tested = test->checks;
    if (const auto* control = step.as<Control>()) {
      for (const int region : control->regions)
        require(region > position && region < std::ssize(plan.functions), "a region is no later function");
    }
    const auto [read, written] = plan.accesses_of(step);
    auto slot_of = [&](int id) {
      const Array& array = at(function.arrays, id, "array");
      if (array.role != Array::Role::temporary || holders.empty()) return -1;
      at(holders, array.position, "slot");
      return array.position;
    };
    for (const int id : written) {
      if (const int slot = slot_of(id); slot >= 0) std::fill_n(holders.begin() + slot, slots_reached(function, id), id);
      is_written[id] = true;
    }
    for (const int id : read) {
      const int slot = slot_of(id);
      const Array& array = function.arrays[id];
      if (array.role == Array::Role::parameter || array.type.elements() == 0) continue;
      if (!is_written[id]) support::fail("a{} is read before it is written", id);
      if (slot >= 0 && std::count(holders.begin() + slot, holders.begin() + slot + slots_reached(function, id), id) !=
                           slots_reached(function, id))
        support::fail("a{} is read after its slot has gone to another", id);
    }
  }
  require(tested == std::ssize(function.checks), "a check is never tested");
}

}  // namespace

void verify(const Plan& plan, std::string_view maker) {
  try {
    require(!plan.functions.empty(), "it has no function");
    for (int position = 0; position < std::ssize(plan.functions); ++position) verify_function(plan, position);
  } catch (const Error& error) {
    support::internal_error(fmt::format("{} made a faulty plan: {}", maker, error.what()));
  }
}

}  // namespace braze::ir
