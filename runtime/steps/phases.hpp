#pragma once
#include "ir/plan/phase.hpp"
#include "runtime/steps/loaded_plan.hpp"

namespace braze::runtime {

/// The values and the symbols of one call, on their way from phase to phase.
class PhasedCall {
 public:
  PhasedCall(std::span<void* const> parameters, std::span<const int64_t> given)
      : symbols(given.begin(), given.end()), values_(parameters.begin(), parameters.end()) {}

  Addresses inputs_of(const ir::Phase& phase) const;
  /// For any phase but the last. `plan` is given its bindings.
  void run(const ir::Phase& phase, Device device, const std::function<void(const Bindings&)>& plan);

  detail::SmallVector<int64_t, 16> symbols;

 private:
  Addresses values_;
  std::vector<std::shared_ptr<std::byte>> outputs_;
};

}  // namespace braze::runtime
