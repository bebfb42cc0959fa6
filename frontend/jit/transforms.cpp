// A transform outside `jit` is a jitted function with no arguments, which captures all that it uses. The type of the
// user's function picks its plans, and their logs tell apart what shares a type.

#include "frontend/jit/dispatcher.hpp"
#include "frontend/tensor/call_table.hpp"

namespace braze::detail {

void run_transform(const char* name, const void* identity, Call& call) {
  constexpr size_t most_transforms = 64;  // a loop has a few
  auto& table = frontend::CallTable<std::shared_ptr<Dispatcher>, most_transforms>::get();
  const std::array key{std::bit_cast<uint64_t>(name), std::bit_cast<uint64_t>(identity)};
  std::shared_ptr<Dispatcher> dispatcher = table.find(key);
  if (!dispatcher) {
    const auto made = std::make_shared<Dispatcher>(JitOptions{name}, Dispatcher::Owner::transform);
    dispatcher = table.update(key, [&](auto& known) { return known = known ? known : made; });
  }
  dispatcher->run(call);
}

}  // namespace braze::detail
