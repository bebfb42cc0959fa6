#include "trace/page.hpp"

#include "codegen/cuda/emit.hpp"
#include "support/diagnostics.hpp"
#include "terminal.hpp"

namespace braze::tools {
namespace {

constexpr std::string_view head = R"html(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --paper: #fff; --ink: #1d2430; --faint: #5b6577; --line: #9aa3b2; --step: #eef3fb;
        --other: #f6f0fa; --link: #2457b8; --input: #e3f3e6; --output: #fde9cf }
@media (prefers-color-scheme: dark) {
  :root { --paper: #14181f; --ink: #e4e8ef; --faint: #9aa3b2; --line: #5b6577; --step: #1d2738; --other: #2b2136;
          --link: #8ab4ff; --input: #1d3a26; --output: #4d3513 }
}
body { margin: 0; font: 14px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper) }
main { position: fixed; inset: 0 38% 0 0; overflow: auto; padding: 0 20px 20px }
aside { position: fixed; inset: 0 0 0 62%; overflow: auto; padding: 0 20px 20px; background: var(--paper);
        border-left: 1px solid var(--line); outline: none }
aside[id]:not(:target) { display: none }
h1 { font-size: 20px; margin-bottom: 0 } h2 { font-size: 17px } h3 { font-size: 14px; margin-bottom: 4px }
a { color: var(--link) } ul { margin: 0; padding-left: 20px }
pre, svg text { font: 12px/1.4 "DejaVu Sans Mono", ui-monospace, monospace }
pre { margin: 0; white-space: pre-wrap }
table { border-collapse: collapse } td, th { padding: 2px 12px 2px 0; text-align: left; vertical-align: top }
.number { text-align: right } td:first-child, .number { white-space: nowrap }
svg { display: block; margin: auto } svg text { fill: var(--ink) } svg .name { font-weight: bold } svg .facts { fill: var(--faint) }
path { fill: none; stroke: var(--line) } .flow { stroke-width: 1.6 } .flow:hover { stroke: var(--link); stroke-width: 4 }
rect { stroke: var(--line) } .step > rect { fill: var(--step) } .other > rect { fill: var(--other) }
.step:hover > rect, .step:focus > rect { stroke: var(--link); stroke-width: 3 }
.operator rect { fill: var(--paper) } .input rect { fill: var(--input) } .output rect { fill: var(--output) }
</style>
)html";

constexpr std::string_view legend =
    "<p>Each box is one step, and a line between two is a tensor that passes through memory, from top to bottom. "
    "Parameters are green, and what is written or returned is orange. Click a step for its code, and for why it was "
    "not fused with its neighbours.</p>";

std::string link_to(int number, std::string_view text) {
  return fmt::format(R"(<a href="#step{}">{}</a>)", number, escape_html(text));
}

std::string table_of(const TraceReport& report, const TraceReport::Section& section) {
  constexpr size_t longest_formula = 20;
  std::string html = R"(<table><tr><th>Step<th class="number">Bytes<th class="number">FLOPs<th>Operators)";
  for (const TraceReport::Step& step : section.steps) {
    auto cell = [&](const std::string& text) {
      return step.sections.empty() ? escape_html(shorten(text, longest_formula)) : "";
    };
    html += fmt::format("\n<tr><td>{}<td class=\"number\">{}<td class=\"number\">{}<td>{}",
                        link_to(step.number, step.title()), cell(report.show_bytes(step.work.bytes)),
                        cell(report.show_flops(step.work.flops)), escape_html(support::join(step.work.operators)));
  }
  return html + "</table>";
}

std::string list_arrays(const TraceReport& report, const TraceReport::Section& section, std::span<const int> arrays) {
  std::string html;
  for (const int id : arrays) {
    const ir::Array& array = report.plan().functions[section.function].arrays[id];
    std::string name = "a temporary";
    if (array.role == ir::Array::Role::parameter) name = section.graph->parameters[array.position].name;
    if (array.role == ir::Array::Role::result) name = fmt::format("result {}", array.position);
    html += fmt::format("<li>{}: {}", escape_html(name), escape_html(report.show(array.type)));
  }
  return html;
}

std::string panel_of(const TraceReport& report, const TraceReport::Section& section, const TraceReport::Step& step,
                     std::string_view refusals) {
  std::string html = fmt::format(R"(<aside id="step{}"><h2>{}: {}</h2><p><a href="#all">All steps</a>)", step.number,
                                 step.title(), escape_html(support::join(step.work.operators)));
  if (step.sections.empty())
    html += fmt::format(" &middot; {} moved &middot; {} FLOPs", escape_html(report.show_bytes(step.work.bytes)),
                        escape_html(report.show_flops(step.work.flops)));
  auto add_list = [&](std::string_view heading, std::string_view items) {
    if (!items.empty()) html += fmt::format("<h3>{}</h3><ul>{}</ul>", heading, items);
  };
  auto link_to_region = [&](size_t each) {
    return fmt::format(R"(<li><a href="#section{}">{}</a>)", each, report.sections()[each].title);
  };
  const auto [read, written] = report.plan().accesses_of(*step.step);
  add_list("Runs", support::join(step.sections, link_to_region, ""));
  add_list("Reads", list_arrays(report, section, read));
  add_list("Writes", list_arrays(report, section, written));
  add_list("Not fused", refusals);
  if (step.kernel != nullptr) {
    html += fmt::format("<h3>Code</h3><pre>{}</pre>", escape_html(print(*step.kernel)));
    if (report.device() != cpu)
      html += fmt::format("<h3>CUDA C++</h3><pre>{}</pre>", escape_html(codegen::cuda::emit(*step.kernel)));
  }
  return html + "</aside>\n";
}

std::string panels_of(const TraceReport& report, const TraceReport::Section& section) {
  std::map<int, std::string> refusals;
  for (const auto& [from, to, cause] : section.refusals) {
    auto item = [&, reason = escape_html(cause.reason)](const std::string& first, const std::string& second) {
      return fmt::format("<li>{} with {}: {}", first, second, reason);
    };
    refusals[from] += item(escape_html(cause.producer), link_to(to, fmt::format("{} in {}", cause.consumer, to)));
    refusals[to] += item(link_to(from, fmt::format("{} in {}", cause.producer, from)), escape_html(cause.consumer));
  }
  return support::join(
      section.steps,
      [&](const TraceReport::Step& step) { return panel_of(report, section, step, refusals[step.number]); }, "");
}

}  // namespace

std::string escape_html(std::string_view text) {
  std::string safe;
  for (const char each : printable_lines(text)) {
    if (std::string_view("<>&\"").find(each) == std::string_view::npos) {
      safe += each;
    } else {
      safe += fmt::format("&#{};", static_cast<int>(each));
    }
  }
  return safe;
}

std::string to_html(const TraceReport& report) {
  std::string diagrams;
  std::string tables;
  std::string panels;
  for (size_t i = 0; i < report.sections().size(); ++i) {
    const TraceReport::Section& section = report.sections()[i];
    if (i > 0) diagrams += fmt::format("<h2 id=\"section{}\">In {}</h2>\n", i, section.title);
    diagrams += to_svg(report, section);
    tables += fmt::format("<h2>{}</h2>{}\n", i == 0 ? "All steps" : "In " + section.title, table_of(report, section));
    panels += panels_of(report, section);
  }
  return fmt::format(
      "{0}<title>{1}</title>\n<main><h1>{1}</h1><p>{2}</p>\n{3}</main>\n<aside>{4}{5}</aside>\n{6}</html>\n", head,
      escape_html(report.name()), escape_html(report.summary()), diagrams, legend, tables, panels);
}

}  // namespace braze::tools
