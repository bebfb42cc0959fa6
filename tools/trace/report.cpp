#include "trace/report.hpp"

#include <set>

#include "driver/host.hpp"
#include "frontend/files/saved_trace.hpp"
#include "ir/passes/passes.hpp"
#include "runtime/arena.hpp"
#include "support/byte_count.hpp"
#include "terminal.hpp"
#include "trace/sizes.hpp"

namespace braze::tools {
namespace {

std::string kind_of(const fusion::Step& step) {
  if (const auto* control = std::get_if<fusion::Control>(&step)) return std::string(describe(control->op).name);
  if (std::holds_alternative<fusion::Product>(step)) return "library product";
  if (std::holds_alternative<fusion::Sort>(step)) return "library sort";
  return std::holds_alternative<fusion::Custom>(step) ? "custom operator" : "kernel";
}

}  // namespace

std::string TraceReport::Step::title() const { return fmt::format("{} {}", kind, number); }

TraceReport::TraceReport(const TraceOptions& options) {
  ir::Graph graph = frontend::read_graph(options.file);
  device_ = chosen_device(graph, options);
  fix_sizes(graph, given_sizes(graph, options));
  for (const ir::Symbol& symbol : graph.symbols) symbol_names_.push_back(symbol.name);
  place(graph, cpu);  // the passes know of no devices
  graph = simplify(graph);
  const fusion::Machine machine = device_ == cpu ? driver::host().machine : fusion::gpu_machine(false);
  graph_ = adapt(graph, machine);
  program_ = fuse(graph, machine);

  sections_.push_back({graph_.name, &graph_, &program_});
  std::map<const fusion::Program*, size_t> known;
  for (size_t position = 0; position < sections_.size(); ++position) fill(position, known);
}

void TraceReport::fill(size_t position, std::map<const fusion::Program*, size_t>& known) {
  Section section = sections_[position];  // the list grows meanwhile
  std::vector<int> numbers;
  for (const fusion::Step& each : section.program->steps) {
    const bool is_shown = !std::holds_alternative<fusion::Verdict>(each);
    numbers.push_back(is_shown ? ++step_count_ : step_count_);
    if (!is_shown) continue;
    const fusion::Work* work = work_of(each);
    Step& step =
        section.steps.emplace_back(Step{step_count_, &each, kind_of(each), work != nullptr ? *work : fusion::Work()});
    kernel_count_ += static_cast<int>(step.launch() != nullptr);
    total_.bytes += step.work.bytes;
    total_.flops += step.work.flops;

    const auto* control = std::get_if<fusion::Control>(&each);
    if (control == nullptr) continue;
    const ir::Node& node = (*section.graph)[control->node];
    step.work.operators = {node.origin.empty() ? step.kind : node.origin};
    for (size_t i = 0; i < control->regions.size(); ++i) {
      const auto [entry, is_new] = known.emplace(control->regions[i].get(), sections_.size());
      step.sections.push_back(entry->second);
      const bool is_branch = node.regions.size() > 1;
      std::string role = is_branch ? fmt::format("branch {}", i) : "the body";
      if (control->split.parts > 1) role = "one core's share";
      const ir::Graph* region = node.regions[is_branch ? i : 0].get();
      if (is_new) sections_.push_back({fmt::format("{} of {}", role, step.title()), region, entry->first});
    }
  }
  std::set<std::tuple<size_t, size_t, std::string_view>> said;
  for (const fusion::Refusal& cause : section.program->refusals) {
    if (said.emplace(cause.from, cause.to, cause.reason).second)
      section.refusals.push_back({numbers[cause.from], numbers[cause.to], cause});
  }
  for (const ir::Expr& bytes : runtime::plan_arena(*section.program).slot_bytes) temporary_bytes_ += bytes;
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
