#include <algorithm>
#include <ranges>

#include "support/diagnostics.hpp"
#include "terminal.hpp"
#include "trace/layout.hpp"
#include "trace/page.hpp"

namespace braze::tools {
namespace {

// In pixels, for the page's 12-pixel monospaced font.
constexpr double character_width = 7.3, label_height = 20, heading_height = 44, padding = 8;
constexpr Extent gap_between_labels{8, 14}, gap_between_steps{26, 38};
constexpr size_t longest_label = 28;
// More than these cannot be taken in, and the page lists them all.
constexpr size_t most_labels = 40, most_steps = 500;

struct Label {
  std::string text;
  std::string_view style;  // "operator", "input" or "output"
  std::string tooltip;
};

double width_for(std::string_view text) {
  return static_cast<double>(width_of(printable(text))) * character_width + 2 * padding;
}

/// The operators of a step, with the parameters that they read and what they give the caller. Nodes in a row that come
/// from one operator are one label.
class InnerGraph {
 public:
  InnerGraph(const TraceReport& report, const ir::Graph& graph, const std::multimap<ir::Value, std::string>& outputs,
             std::span<const ir::Value> nodes)
      : report_(report), graph_(graph) {
    for (const ir::Value value : nodes) {
      if (labels.size() >= most_labels) {
        labels.push_back({"and more", "input", ""});
        edges.emplace(labels.size() - 2, labels.size() - 1);
        break;
      }
      add_node(value);
      for (auto [each, end] = outputs.equal_range(value); each != end; ++each) {
        const size_t source = find_source(value).value_or(labels.size());
        if (const size_t output = add_label(each->second, "output", value); source < output)
          edges.emplace(source, output);
      }
    }
  }

  std::vector<Label> labels;
  std::set<Edge> edges;

 private:
  size_t add_label(std::string_view text, std::string_view style, ir::Value value) {
    labels.push_back({shorten(text, longest_label), style, describe_value(text, value)});
    return labels.size() - 1;
  }

  std::string describe_value(std::string_view name, ir::Value value) const {
    return fmt::format("{}: {}", name, report_.show(graph_.type(value)));
  }

  std::optional<size_t> find_source(ir::Value value) {
    value = view_chain(graph_, value).back();
    if (graph_[value].op == ir::Op::parameter && !label_of_.contains(value))
      label_of_[value] = add_label(graph_.parameters[graph_.parameter_position(value)].name, "input", value);
    return label_of_.contains(value) ? std::optional(label_of_[value]) : std::nullopt;
  }

  void add_node(ir::Value value) {
    const ir::Node& node = graph_[value];
    if (category(node.op) == ir::Category::view || node.op == ir::Op::parameter || node.op == ir::Op::full) return;
    std::set<size_t> sources;
    for (const ir::Value operand : node.operands | std::views::drop(node.op == ir::Op::write ? 1 : 0)) {
      if (const std::optional<size_t> source = find_source(operand)) sources.insert(*source);
    }
    const std::string name = node.origin.empty() ? std::string(describe(node.op).name) : node.origin;
    if (node.op == ir::Op::write) {
      const ir::Value parameter = view_chain(graph_, node.operands[0]).back();
      label_of_[value] = add_label(graph_.parameters[graph_.parameter_position(parameter)].name, "output", parameter);
    } else if (name == last_name_ && (sources.empty() || sources.contains(last_operator_))) {
      // Edges go to later labels, so the operator moves behind any input that it has just gained.
      if (!sources.empty() && *sources.rbegin() > last_operator_) move_operator_behind(*sources.rbegin(), sources);
      labels[label_of_[value] = last_operator_].tooltip = describe_value(name, value);
    } else {
      label_of_[value] = last_operator_ = add_label(last_name_ = name, "operator", value);
    }
    if (node.op == ir::Op::write) last_name_.clear();
    for (const size_t source : sources) {
      if (source < label_of_[value]) edges.emplace(source, label_of_[value]);
    }
  }

  void move_operator_behind(size_t last, std::set<size_t>& sources) {
    auto moved = [first = last_operator_, last](size_t label) {
      if (label == first) return last;
      return label > first && label <= last ? label - 1 : label;
    };
    const auto first = labels.begin() + static_cast<int64_t>(last_operator_);
    std::rotate(first, first + 1, labels.begin() + static_cast<int64_t>(last) + 1);
    for (auto& [value, label] : label_of_) label = moved(label);
    for (const size_t source : std::exchange(sources, {})) sources.insert(moved(source));
    for (const auto& [from, to] : std::exchange(edges, {})) {
      if (moved(from) < moved(to)) edges.emplace(moved(from), moved(to));
    }
    last_operator_ = last;
  }

  const TraceReport& report_;
  const ir::Graph& graph_;
  std::map<ir::Value, size_t> label_of_;
  std::string last_name_;
  size_t last_operator_ = 0;
};

std::string path_of(std::span<const Point> route) {
  std::string path = fmt::format("M{:.0f} {:.0f}V{:.0f}", route[0].x, route[0].y, route[1].y);
  for (size_t i = 2; i < route.size(); i += 2) {
    const double middle = (route[i - 1].y + route[i].y) / 2;
    path += fmt::format("C{0:.0f} {1:.0f} {2:.0f} {1:.0f} {2:.0f} {3:.0f}V{4:.0f}", route[i - 1].x, middle, route[i].x,
                        route[i].y, route[i + 1].y);
  }
  return path;
}

struct Box {
  Extent extent;
  std::string svg;
};

Box draw_step(const TraceReport& report, const TraceReport::Step& step, const InnerGraph& inner) {
  std::vector<Extent> extents;
  extents.reserve(inner.labels.size());
  for (const Label& label : inner.labels) extents.push_back({width_for(label.text), label_height});
  const Layout layout = lay_out(extents, inner.edges, gap_between_labels);
  const std::string facts = shorten(step.nodes.empty() ? support::join(step.work.operators)
                                                       : fmt::format("{}, {} FLOPs", report.show_bytes(step.work.bytes),
                                                                     report.show_flops(step.work.flops)),
                                    longest_label);
  const Extent extent{std::max({layout.extent.width + padding, width_for(facts), width_for(step.title())}),
                      heading_height + layout.extent.height + padding};

  std::string svg = fmt::format(
      R"svg(<a href="#step{}" class="{}"><rect width="{:.0f}" height="{:.0f}" rx="7"/><text class="name" x="{}" y="17">{}</text>)svg"
      R"svg(<text class="facts" x="{}" y="33">{}</text><g transform="translate({:.0f} {})">)svg",
      step.number, step.kernel != nullptr ? "step" : "step other", extent.width, extent.height, padding, step.title(),
      padding, escape_html(facts), (extent.width - layout.extent.width) / 2, heading_height);
  for (const auto& route : layout.routes) svg += fmt::format(R"(<path class="inner" d="{}"/>)", path_of(route));
  for (size_t i = 0; i < extents.size(); ++i) {
    const auto& [text, style, tooltip] = inner.labels[i];
    svg += fmt::format(
        R"svg(<g class="{}" transform="translate({:.0f} {:.0f})"><title>{}</title><rect width="{:.0f}" height="{}" rx="4"/><text x="{}" y="14">{}</text></g>)svg",
        style, layout.corners[i].x, layout.corners[i].y, escape_html(tooltip), extents[i].width, label_height, padding,
        escape_html(text));
  }
  return {extent, svg + "</g></a>"};
}

/// What passes through memory from one step to another.
std::map<Edge, std::string> find_flows(const TraceReport& report, const TraceReport::Section& section, size_t count) {
  std::map<Edge, std::string> flows;
  std::map<int, size_t> writers;
  for (size_t i = 0; i < count; ++i) {
    auto [arrays, written] = report.plan().accesses_of(*section.steps[i].step);
    arrays.insert(arrays.end(), written.begin(), written.end());
    for (const int array : std::set(arrays.begin(), arrays.end())) {
      if (writers.contains(array))
        flows[{writers[array], i}] += report.show(report.plan().functions[section.function].arrays[array].type) + '\n';
    }
    for (const int array : written) writers[array] = i;
  }
  for (const auto& [from, to, cause] : section.refusals) {
    const int first = section.steps[0].number;
    if (const auto flow = flows.find({from - first, to - first}); flow != flows.end())
      flow->second += fmt::format("Not fused: {}\n", cause.reason);
  }
  return flows;
}

}  // namespace

std::string to_svg(const TraceReport& report, const TraceReport::Section& section) {
  const ir::Graph& graph = *section.graph;
  std::multimap<ir::Value, std::string> outputs;
  for (const ir::Value result : graph.results)
    outputs.emplace(view_chain(graph, result).back(), fmt::format("result {}", outputs.size()));

  std::vector<Box> boxes;
  std::vector<Extent> extents;
  for (const TraceReport::Step& step : section.steps | std::views::take(most_steps)) {
    boxes.push_back(draw_step(report, step, InnerGraph(report, graph, outputs, step.nodes)));
    extents.push_back(boxes.back().extent);
  }
  const std::map<Edge, std::string> flows = find_flows(report, section, boxes.size());
  const auto edges = std::views::keys(flows);
  const Layout layout = lay_out(extents, {edges.begin(), edges.end()}, gap_between_steps);

  std::string svg = fmt::format(R"(<svg width="{0:.0f}" height="{1:.0f}" viewBox="0 -2 {0:.0f} {1:.0f}">)",
                                layout.extent.width, layout.extent.height + 4);
  auto route = layout.routes.begin();
  for (const auto& [edge, text] : flows)
    svg +=
        fmt::format("<path class=\"flow\" d=\"{}\"><title>{}</title></path>\n", path_of(*route++), escape_html(text));
  for (size_t i = 0; i < boxes.size(); ++i)
    svg += fmt::format("<g transform=\"translate({:.0f} {:.0f})\">{}</g>\n", layout.corners[i].x, layout.corners[i].y,
                       boxes[i].svg);
  svg += "</svg>";
  return section.steps.size() > most_steps ? fmt::format("<p>The first {} steps are drawn.</p>{}", most_steps, svg)
                                           : svg;
}

}  // namespace braze::tools
