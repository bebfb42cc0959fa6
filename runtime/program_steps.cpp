#include "runtime/program_steps.hpp"

#include <set>

#include "runtime/host/parallel.hpp"
#include "support/diagnostics.hpp"

namespace braze::runtime {

void prepare_launches(const fusion::Program& program,
                      const std::function<void(size_t, const fusion::Launch&)>& prepare) {
  std::vector<size_t> steps;
  for (size_t i = 0; i < program.steps.size(); ++i) {
    if (std::holds_alternative<fusion::Launch>(program.steps[i])) steps.push_back(i);
  }
  parallel_each(steps.size(), [&](size_t i) { prepare(steps[i], std::get<fusion::Launch>(program.steps[steps[i]])); });
}

void run_custom(const fusion::Custom& custom, const fusion::Program& program, std::span<void* const> arrays,
                std::span<const int64_t> symbols, Device device) {
  auto arguments = [&](std::span<const int> ids) {
    std::vector<ir::Argument> made;
    for (const int id : ids) {
      const ir::Type& type = program.arrays[id].type;
      made.push_back({arrays[id], type.dtype, ir::evaluate(type.shape, symbols)});
    }
    return made;
  };
  if (!custom.callback) ir::fail_for_lack_of_callback(custom.work.operators.front());
  (*custom.callback)(arguments(custom.operands), arguments(custom.results), device);
}

void explain_memory(const fusion::Program& program, const Arena& arena, std::span<const int64_t> symbols,
                    Explanation& explanation) {
  for (const ir::Expr& size : arena.slot_bytes) explanation.temporary_bytes += evaluate(size, symbols);
  std::set<std::string> said;
  for (const auto& [producer, consumer, reason, from, to] : program.refusals) {
    std::string line = fmt::format("{} and {}: {}", producer, consumer, reason);
    if (said.insert(line).second) explanation.refusals.push_back(std::move(line));
  }
}

}  // namespace braze::runtime
