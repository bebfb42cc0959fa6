#include "trace/sizes.hpp"

#include <algorithm>
#include <charconv>

#include "ir/graph/verify.hpp"
#include "support/diagnostics.hpp"

namespace braze::tools {
namespace {

template <class Number>
std::optional<Number> to_number(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

ir::Substitution substitution_of(const std::map<int, int64_t>& sizes) {
  return [&](const ir::Atom& symbol) {
    return sizes.contains(symbol.id) ? std::optional<ir::Expr>(sizes.at(symbol.id)) : std::nullopt;
  };
}

}  // namespace

std::map<int, int64_t> given_sizes(const std::vector<ir::Symbol>& symbols, const TraceOptions& options) {
  std::map<int, int64_t> sizes;
  for (const std::string_view text : options.sizes) {
    const size_t sign = text.rfind('=');
    const std::optional<int64_t> value =
        sign == std::string_view::npos ? std::nullopt : to_number<int64_t>(text.substr(sign + 1));
    if (!value) support::fail("--size takes a name and a whole number, such as s0=128, and is given {}", text);
    const auto symbol = std::ranges::find(symbols, text.substr(0, sign), &ir::Symbol::name);
    if (symbol == symbols.end()) {
      support::fail(
          "--size {}: the file has no such symbol. It has {}.", text,
          symbols.empty() ? "none" : support::join(symbols, [](const ir::Symbol& each) { return each.name; }));
    }
    if (symbol->is_read) support::fail("--size {}: that size is read from a tensor", text);
    if (*value < 0 && !symbol->is_signed) support::fail("--size {}: a size cannot be negative", text);
    sizes[static_cast<int>(symbol - symbols.begin())] = *value;
  }
  return sizes;
}

ir::Expr with_sizes(const ir::Expr& expr, const std::map<int, int64_t>& sizes) {
  return substitute(expr, substitution_of(sizes));
}

void fix_sizes(ir::Graph& graph, const std::map<int, int64_t>& sizes) {
  if (sizes.empty()) return;
  std::vector<std::string> names;
  names.reserve(graph.symbols.size());
  for (const ir::Symbol& symbol : graph.symbols) names.push_back(symbol.name);
  for (ir::Guard& guard : graph.guards) {
    const ir::Guard fixed{with_sizes(guard.expr, sizes), guard.relation};
    if (fixed.expr.is_constant() && !fixed.holds({}))
      support::fail("--size: the trace's guard {} does not hold", to_string(guard, names));
    guard = fixed;
  }
  substitute_symbols(graph, substitution_of(sizes));
  if (const std::optional<std::string> fault = find_fault(graph)) support::fail("--size: at these sizes, {}", *fault);
}

std::optional<Device> chosen_device(const TraceOptions& options) {
  const std::string_view name = options.device;
  if (name.empty()) return std::nullopt;
  if (name == "cpu" || name == "cuda") return name == "cpu" ? cpu : cuda();
  const auto index = name.starts_with("cuda:") ? to_number<uint16_t>(name.substr(name.find(':') + 1)) : std::nullopt;
  if (!index) support::fail("--device is cpu, cuda, or a GPU by its number such as cuda:1, and not {}", name);
  return cuda(*index);
}

}  // namespace braze::tools
