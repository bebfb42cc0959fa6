#include "trace/report.hpp"

#include <set>

#include "driver/passes.hpp"
#include "support/byte_count.hpp"
#include "support/diagnostics.hpp"
#include "terminal.hpp"

namespace braze::tools {
namespace {

std::string kind_of(const ir::Step& step) {
  if (const auto* control = step.as<ir::Control>()) return std::string(describe(control->op).name);
  if (const auto* call = step.as<ir::RoutineCall>()) return fmt::format("routine {}", describe(call->op).name);
  return step.as<ir::Custom>() != nullptr ? "custom operator" : "kernel";
}

}  // namespace

std::string TraceReport::Step::title() const { return fmt::format("{} {}", kind, number); }

fusion::Program lower_trace(const ir::Graph& graph, std::string_view last, driver::OtherGpu gpu) {
  driver::Host host = driver::host();
  host.gpu = gpu;
  return driver::lower(graph, driver::target_for(graph, device_of(graph), host), last);
}

TraceReport::TraceReport(const ir::Graph& traced, driver::OtherGpu gpu)
    : device_(device_of(traced)), program_(lower_trace(traced, {}, gpu)) {
  const ir::Graph& graph = program_.units[0].graph;
  for (const ir::Symbol& symbol : graph.symbols) symbol_names_.push_back(symbol.name);
  sections_.push_back({graph.name, &graph, 0});
  std::map<int, size_t> known;
  for (size_t position = 0; position < sections_.size(); ++position) fill(position, known);
}

void TraceReport::fill(size_t position, std::map<int, size_t>& known) {
  Section section = sections_[position];  // the list grows meanwhile
  const ir::Function& function = plan().functions[section.function];
  std::vector<int> numbers;
  for (const ir::Step& each : function.steps) {
    const bool is_shown = each.as<ir::TestChecks>() == nullptr;
    numbers.push_back(is_shown ? ++step_count_ : step_count_);
    if (!is_shown) continue;
    const auto* launch = each.as<ir::Launch>();
    Step& step = section.steps.emplace_back(Step{step_count_, &each, kind_of(each), each.work,
                                                 program_.units[section.function].nodes[numbers.size() - 1],
                                                 launch != nullptr ? &plan().kernels[launch->kernel] : nullptr});
    kernel_count_ += static_cast<int>(launch != nullptr);
    total_.bytes += step.work.bytes;
    total_.flops += step.work.flops;

    const auto* control = each.as<ir::Control>();
    for (size_t i = 0; control != nullptr && i < control->regions.size(); ++i) {
      const int region = control->regions[i];
      const auto [entry, is_new] = known.emplace(region, sections_.size());
      step.sections.push_back(entry->second);
      std::string role = control->op == ir::Op::cond ? fmt::format("branch {}", i) : "the body";
      if (control->split.parts > 1) role = "one core's share";
      if (is_new)
        sections_.push_back({fmt::format("{} of {}", role, step.title()), &program_.units[region].graph, region});
    }
  }
  std::set<std::tuple<int, int, std::string_view>> said;
  for (const ir::Refusal& cause : function.refusals) {
    if (said.emplace(cause.from, cause.to, cause.reason).second)
      section.refusals.push_back({numbers[cause.from], numbers[cause.to], cause});
  }
  for (const ir::Expr& bytes : function.slots) temporary_bytes_ += bytes;
  sections_[position] = std::move(section);
}

std::string TraceReport::show_bytes(const ir::Expr& bytes) const {
  return bytes.is_constant() ? support::format_byte_count(bytes.constant()) : show(bytes) + " B";
}

std::string TraceReport::show_flops(const ir::Expr& flops) const {
  return flops.is_constant() ? format_count(flops.constant()) : show(flops);
}

std::string TraceReport::summary() const {
  const int64_t others = step_count_ - kernel_count_;
  const std::string steps =
      counted(kernel_count_, "kernel") + (others > 0 ? " and " + counted(others, "other step") : "");
  const std::string text = fmt::format("{} for {}.", steps, device_ == cpu ? "the CPU" : "a GPU");
  if (!total_.bytes.is_constant() || !total_.flops.is_constant() || !temporary_bytes_.is_constant())
    return text + " The totals depend on symbols, which --size can fix.";
  return fmt::format("{} Moved: {}. FLOPs: {}. Temporaries: {}.{}", text, show_bytes(total_.bytes),
                     show_flops(total_.flops), show_bytes(temporary_bytes_),
                     sections_.size() > 1 ? " Each region counts once." : "");
}

}  // namespace braze::tools
