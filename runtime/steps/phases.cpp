#include "runtime/steps/phases.hpp"

#include "runtime/device/devices.hpp"
#include "support/diagnostics.hpp"

namespace braze::runtime {

Addresses PhasedCall::inputs_of(const ir::Phase& phase) const {
  Addresses inputs;
  for (const int value : phase.inputs) inputs.push_back(values_[value]);
  return inputs;
}

void PhasedCall::run(const ir::Phase& phase, Device device, const std::function<void(const Bindings&)>& plan) {
  const size_t first = values_.size();
  for (const ir::Type& type : phase.outputs) {
    outputs_.push_back(allocate_on(device, evaluate(type.elements() * itemsize(type.dtype), symbols)));
    values_.push_back(outputs_.back().get());
  }
  plan({inputs_of(phase), std::span(values_).subspan(first), symbols});
  for (size_t i = 0; i < phase.reads.size(); ++i) {
    int64_t& size = symbols[phase.reads[i]];
    copy_bytes(&size, cpu, values_[first + i], device, sizeof size);
    if (size < 0) support::fail("a size that depends on values is {}, and must not be negative", size);
  }
  for (const auto& [guard, text] : phase.conditions) {
    if (guard.holds(symbols)) continue;
    support::fail("the sizes that depend on values are [{}], and the plan needs {}",
                  support::join(phase.reads, [&](int id) { return fmt::format("s{} = {}", id, symbols[id]); }), text);
  }
}

}  // namespace braze::runtime
