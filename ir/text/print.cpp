#include <algorithm>
#include <unordered_set>

#include "ir/graph/routines.hpp"
#include "ir/text/lexer.hpp"
#include "ir/text/text.hpp"
#include "support/diagnostics.hpp"

namespace braze::ir {
namespace {

// Types and origins line up in columns, unless a line is longer than this.
constexpr size_t widest_aligned_column = 56;

struct Line {
  std::string code, type{}, origin{};
};

class Printer {
 public:
  explicit Printer(const Graph& top) : top_(top) {
    for (const Symbol& symbol : top.symbols) symbols_.push_back(quote_name(symbol.name));
  }

  std::string run() {
    lines_.push_back({fmt::format("version {}", trace_format_version)});
    for (size_t i = 0; i < symbols_.size(); ++i) {
      const char* kind = top_.symbols[i].is_signed ? "integer" : "size";
      lines_.push_back({fmt::format("{} {}", top_.symbols[i].is_read ? "read" : kind, symbols_[i])});
    }
    print_graph(top_, "graph " + quote_name(top_.name), "");
    return render();
  }

 private:
  static std::vector<std::string> name_values(const Graph& graph) {
    std::vector<std::string> names(graph.nodes.size());
    std::unordered_set<std::string> taken;
    auto claim = [&](std::string name) {
      while (!taken.insert(name).second) name += '_';
      return quote_name(name);
    };
    for (const Parameter& parameter : graph.parameters) names[parameter.value] = claim(parameter.name);
    int count = 0;
    for (Value value = 0; value < graph.size(); ++value) {
      if (names[value].empty() && category(graph[value].op) != Category::effect) {
        names[value] = claim(fmt::format("v{}", count++));
      }
    }
    return names;
  }

  void print_graph(const Graph& graph, const std::string& title, const std::string& indent) {
    const std::vector<std::string> names = name_values(graph);
    auto show_parameter = [&](const Parameter& parameter) {
      const Type& type = graph.type(parameter.value);
      const bool contiguous = parameter.strides == contiguous_strides(type.shape);
      constexpr std::array kinds{"", "constant ", "packed "};
      return fmt::format("{}: {}{}{}", names[parameter.value], kinds[static_cast<int>(parameter.kind)],
                         to_string(type, symbols_),
                         contiguous ? "" : " strides " + to_string(parameter.strides, symbols_));
    };
    const std::string results =
        support::join(graph.results, [&](Value value) { return to_string(graph.type(value), symbols_); });
    lines_.push_back({fmt::format("{}{}({}){}{} {{", indent, title, support::join(graph.parameters, show_parameter),
                                  results.empty() ? "" : " -> ", results)});
    const std::string inner = indent + "  ";
    for (const Guard& guard : graph.guards) lines_.push_back({inner + "guard " + to_string(guard, symbols_)});
    for (Value value = 0; value < graph.size(); ++value) {
      if (graph[value].op != Op::parameter) print_node(graph[value], names[value], names, inner);
    }
    const std::string returned = support::join(graph.results, [&](Value value) { return names[value]; });
    lines_.push_back({inner + (returned.empty() ? "return" : "return " + returned)});
    lines_.push_back({indent + "}"});
  }

  void print_node(const Node& node, const std::string& name, const std::vector<std::string>& names,
                  const std::string& indent) {
    const Primitive& primitive = describe(node.op);
    const Attributes& at = node.attributes;
    auto has = [&](Attribute attribute) { return (primitive.attributes & attribute) != 0; };
    std::vector<std::string> arguments;
    arguments.reserve(node.operands.size());
    for (const Value operand : node.operands) arguments.push_back(names[operand]);
    if (has(has_value)) arguments.push_back(to_string(at.value));
    if (has(has_dim)) arguments.push_back(fmt::format("dim={}", at.dim));
    if (has(has_dims)) arguments.push_back(fmt::format("dims=[{}]", support::join(at.dims)));
    if (has(has_start)) arguments.push_back("start=" + to_string(at.start, symbols_));
    if (has(has_step)) arguments.push_back(fmt::format("step={}", at.step));
    if (has(has_size)) arguments.push_back("size=" + to_string(at.size, symbols_));
    if (has(has_position) && (at.position != 0 || find_routine(node.op) == nullptr))
      arguments.push_back(fmt::format("position={}", at.position));
    if (has(has_batch)) arguments.push_back(fmt::format("batch={}", at.batch));
    if (has(has_summed)) arguments.push_back(fmt::format("summed={}", at.summed));
    if (has(has_descending)) arguments.push_back(fmt::format("descending={}", at.descending));
    if (has(has_triangle)) arguments.push_back(fmt::format("triangle={}", at.triangle));
    if (has(has_block)) arguments.push_back(fmt::format("block={}", at.block));
    if (has(has_carried)) arguments.push_back(fmt::format("carried={}", at.carried));
    if (has(has_sliced)) arguments.push_back(fmt::format("sliced={}", at.sliced));
    if (at.pairs) arguments.emplace_back("pairs=true");
    if (has(has_message) && (node.op != Op::check_index || !at.message.empty()))
      arguments.push_back("message=" + quote_name(at.message));

    std::string code = indent + (name.empty() ? "" : name + " = ") + std::string(primitive.name);
    if (has(has_combine)) code += fmt::format(".{}", to_string(at.combine));
    if (!arguments.empty()) code += " " + support::join(arguments);
    lines_.push_back({code, has_result(node.op) ? ": " + to_string(node.type, symbols_) : "",
                      node.origin.empty() ? "" : "# " + quote_name(node.origin)});
    for (const Region& region : node.regions) print_region(*region, node.op == Op::call, indent + "  ");
  }

  void print_region(const Graph& region, bool may_be_shared, const std::string& indent) {
    if (!may_be_shared) return print_graph(region, "region", indent);
    const auto [named, is_new] = called_.emplace(&region, fmt::format("region r{}", called_.size()));
    if (is_new) return print_graph(region, named->second, indent);
    lines_.push_back({indent + named->second});
  }

  std::string render() const {
    size_t code_width = 0;
    size_t type_width = 0;
    for (const Line& line : lines_) {
      if (line.type.empty() && line.origin.empty()) continue;
      if (line.code.size() <= widest_aligned_column) code_width = std::max(code_width, line.code.size());
      if (line.type.size() <= widest_aligned_column) type_width = std::max(type_width, line.type.size());
    }
    std::string text;
    for (const Line& line : lines_) {
      text += fmt::format("{:{}} {:{}}  {}", line.code, code_width, line.type, type_width, line.origin);
      text.erase(text.find_last_not_of(' ') + 1);
      text += '\n';
    }
    return text;
  }

  const Graph& top_;
  std::vector<std::string> symbols_;
  std::vector<Line> lines_;
  std::map<const Graph*, std::string> called_;  // the regions that have been printed under a name
};

}  // namespace

std::string quote_name(std::string_view name) { return is_identifier(name) ? std::string(name) : quote(name); }

std::string quote(std::string_view name) {
  std::string quoted = "\"";
  for (const char c : name) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < ' ' || byte == 0x7f || c == '"' || c == '\\') {
      quoted += fmt::format("\\x{:02x}", byte);
    } else {
      quoted += c;
    }
  }
  return quoted + '"';
}

std::string print(const Graph& graph) { return Printer(graph).run(); }

}  // namespace braze::ir
