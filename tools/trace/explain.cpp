// `explain`.
#include "commands.hpp"
#include "driver/passes.hpp"
#include "frontend/files/formats.hpp"
#include "frontend/jit/saving/saved_trace.hpp"
#include "json.hpp"
#include "terminal.hpp"
#include "trace/page.hpp"
#include "trace/source.hpp"

namespace braze::tools {
namespace {

// A symbolic count can fill a screen. `--json` has all of it.
constexpr size_t longest_count = 40;

Json to_json(const TraceReport& report) {
  auto count = [&](const ir::Expr& expr) {
    return expr.is_constant() ? Json(expr.constant()) : Json(report.show(expr));
  };
  Json steps = Json::array();
  Json refusals = Json::array();
  for (const TraceReport::Section& section : report.sections()) {
    for (const TraceReport::Step& step : section.steps) {
      steps.push_back({{"number", step.number},
                       {"kind", step.kind},
                       {"within", section.title},
                       {"operators", step.work.operators},
                       {"bytes", count(step.work.bytes)},
                       {"flops", count(step.work.flops)}});
      if (step.kernel != nullptr) steps.back()["code"] = print(*step.kernel);
    }
    for (const auto& [from, to, cause] : section.refusals)
      refusals.push_back({{"from", from},
                          {"to", to},
                          {"producer", cause.producer},
                          {"consumer", cause.consumer},
                          {"reason", cause.reason}});
  }
  return {{"function", report.name()},
          {"device", ir::to_string(report.device())},
          {"kernels", report.kernel_count()},
          {"bytes", count(report.total().bytes)},
          {"flops", count(report.total().flops)},
          {"temporary_bytes", count(report.temporary_bytes())},
          {"steps", steps},
          {"refusals", refusals}};
}

void print_section(const TraceReport& report, const TraceReport::Section& section, bool shows_code) {
  Table steps{">STEP", "KIND", ">BYTES", ">FLOPS", "OPERATORS"};
  for (const TraceReport::Step& step : section.steps) {
    auto cell = [&](const std::string& text) { return step.sections.empty() ? shorten(text, longest_count) : ""; };
    steps.add({std::to_string(step.number), step.kind, cell(report.show_bytes(step.work.bytes)),
               cell(report.show_flops(step.work.flops)), support::join(step.work.operators)});
  }
  if (!section.steps.empty()) steps.print();

  Table refusals{"NOT FUSED", "WITH", "REASON"};
  for (const auto& [from, to, cause] : section.refusals)
    refusals.add({fmt::format("{} in {}", cause.producer, from), fmt::format("{} in {}", cause.consumer, to),
                  std::string(cause.reason)});
  if (!section.refusals.empty()) {
    print_line("");
    refusals.print();
  }

  for (const TraceReport::Step& step : section.steps) {
    if (shows_code && step.kernel != nullptr)
      print(fmt::format("\n{}\n{}", paint(Style::bold, "# " + step.title()), printable_lines(print(*step.kernel))));
  }
}

void print_report(const TraceReport& report, const std::string& title, bool has_sections, bool shows_code) {
  print_line(fmt::format("{}: {}", paint(Style::bold, printable(title)), report.summary()));
  for (const TraceReport::Section& section :
       std::span(report.sections()).first(has_sections ? report.sections().size() : 0)) {
    print_line(&section == report.sections().data() ? "" : "\nIn " + section.title + ':');
    print_section(report, section, shows_code);
  }
}

}  // namespace

void explain_trace(const TraceOptions& trace, const ExplainOptions& options) {
  const std::vector<ir::Graph> phases = open_to_lower(trace);
  if (options.lists_passes) {
    for (const std::string_view name : driver::pass_names()) print_line(name);
    return;
  }
  if (!options.after.empty()) {
    for (const ir::Graph& phase : phases)
      print(printable_lines(driver::print(lower_trace(phase, options.after), options.after)));
    return;
  }

  frontend::require_outside_trace(options.html, trace.file);
  frontend::require_fitting_name(options.html, "a web page", {".html"});
  Json earlier = Json::array();
  for (size_t i = 0; i + 1 < phases.size(); ++i) {
    const TraceReport report(phases[i]);
    earlier.push_back(to_json(report));
    if (trace.as_json) continue;
    print_report(report, fmt::format("{}, before read {}", report.name(), i + 1), options.html.empty(),
                 options.shows_code);
    print_line("");
  }
  const TraceReport report(phases.back());
  if (!options.html.empty()) {
    frontend::NewFile page(options.html);
    page.write(to_html(report));
    page.publish();
  }
  if (trace.as_json) {
    Json json = to_json(report);
    if (!earlier.empty()) json["earlier_phases"] = std::move(earlier);
    return print_json(std::move(json));
  }
  print_report(report, report.name(), options.html.empty(), options.shows_code);
  if (!options.html.empty()) print_line(printable("Wrote " + options.html.string()));
}

}  // namespace braze::tools
