#include "runtime/steps/loaded_plan.hpp"

#include <set>

#include "runtime/host/parallel.hpp"
#include "support/diagnostics.hpp"

namespace braze::runtime {

LoadedPlan::LoadedPlan(std::shared_ptr<const ir::Plan> plan, const Linker& linker)
    : plan_(std::move(plan)), effects_(linker.effects), raise_(linker.raise), kernel_ids_(plan_->kernels.size()) {}

void LoadedPlan::load_kernels(const std::function<std::string(size_t)>& load) {
  parallel_each(kernel_ids_.size(), [&](size_t kernel) { kernel_ids_[kernel] = load(kernel); });
}

LinkedCheck LoadedPlan::link(const ir::Check& check) const {
  return {check, static_cast<size_t>(check.effect) < effects_.size() ? effects_[check.effect].site : nullptr, raise_};
}

void LoadedPlan::run_custom(const ir::Step& step, const ir::Function& function, std::span<void* const> arrays,
                            std::span<const int64_t> symbols, Device device) const {
  auto arguments = [&](std::span<const int> ids) {
    std::vector<ir::Argument> made;
    for (const int id : ids) {
      const ir::Type& type = function.arrays[id].type;
      made.push_back({arrays[id], type.dtype, ir::evaluate(type.shape, symbols)});
    }
    return made;
  };
  const auto& [effect, operands, results] = *step.as<ir::Custom>();
  if (static_cast<size_t>(effect) >= effects_.size() || !effects_[effect].callback)
    ir::fail_for_lack_of_callback(step.work.operators.front());
  (*effects_[effect].callback)(arguments(operands), arguments(results), device);
}

void LoadedPlan::explain(std::span<const int64_t> symbols, Explanation& explanation) const {
  std::vector<std::string> texts;
  texts.reserve(plan_->kernels.size());
  for (const ir::Kernel& kernel : plan_->kernels) texts.push_back(print(kernel));
  std::set<int> explained;
  const std::function<void(const ir::Function&)> add = [&](const ir::Function& function) {
    for (const ir::Step& step : function.steps) {
      if (const auto* launch = step.as<ir::Launch>())
        explanation.kernels.push_back({kernel_ids_[launch->kernel], step.work.operators, texts[launch->kernel]});
      if (step.as<ir::Control>() == nullptr) continue;
      for (const int region : step.as<ir::Control>()->regions) {
        if (explained.insert(region).second) add(plan_->functions[region]);
      }
    }
    for (const ir::Expr& bytes : function.slots) explanation.temporary_bytes += evaluate(bytes, symbols);
    std::set<std::string> said;
    for (const auto& [producer, consumer, reason, from, to] : function.refusals) {
      std::string line = fmt::format("{} and {}: {}", producer, consumer, reason);
      if (said.insert(line).second) explanation.refusals.push_back(std::move(line));
    }
  };
  add(plan_->functions.front());
}

}  // namespace braze::runtime
