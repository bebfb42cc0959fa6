#include "driver/size_classes.hpp"

#include <algorithm>

#include "ir/kernel/kernel.hpp"

namespace braze::driver {
namespace {

// A call on fewer elements takes some tens of microseconds under any plan, which would not repay a compile.
constexpr int64_t fewest_elements = int64_t{1} << 18;
// As many multiply-adds as take the time of moving one element.
constexpr int64_t products_per_element = 16;

struct SizeClass {
  int64_t first, last;
  int64_t magnitude;  // 0 for that which a general plan assumes
};

/// They part where the cost models change their minds: at a vector, at a few, and at a row that leaves the cache.
constexpr std::array<SizeClass, 5> size_classes{{
    {0, 3, 3},
    {4, 15, 10},
    {16, 127, 48},
    {128, 32767, 0},
    {32768, std::numeric_limits<int64_t>::max(), int64_t{1} << 18},
}};

int64_t magnitude_of(int64_t size) {
  return std::ranges::lower_bound(size_classes, size, {}, &SizeClass::last)->magnitude;
}

/// In a row of a few vectors, a tail of unknown length takes most of the time. A batch of token ids has such rows too,
/// but is small, and a model must not be compiled again for each length of those.
bool has_short_rows(int64_t length, int64_t elements) {
  constexpr int64_t longest = 48;
  return ir::is_short_stride(length) || (length <= longest && elements >= fewest_elements / 2);
}

}  // namespace

SizeClasses::SizeClasses(const ir::Graph& graph, std::map<int, int64_t> usual) : usual_(std::move(usual)) {
  if (graph.symbols.empty()) return;
  for (const ir::Symbol& symbol : graph.symbols) is_tuned_.push_back(!symbol.is_signed && !symbol.is_read);
  for (const ir::Parameter& parameter : graph.parameters) {
    const ir::Type& type = graph.type(parameter.value);
    elements_ += type.elements();
    if (const ir::Atom* last = type.rank() > 1 ? type.shape.back().as_atom() : nullptr)
      row_lengths_[last->id] += type.elements();
  }
  for (const ir::Value result : graph.results) elements_ += graph.type(result).elements();
  for (const ir::Node& node : graph.nodes) {
    if (!ir::is_contraction(node.op)) continue;
    const int summed = ir::batch_and_summed(node).second;
    const ir::Expr depth = ir::product(std::span(graph.type(node.operands[0]).shape).last(summed));
    elements_ += node.type.elements() * ir::floordiv(depth, products_per_element);
  }
}

std::optional<Assumptions> SizeClasses::assume(std::span<const int64_t> symbols) const {
  if (elements_.is_constant() || evaluate(elements_, symbols) < fewest_elements) return std::nullopt;
  Assumptions assumptions(symbols.size());
  bool adds_something = false;
  for (int id = 0; id < std::ssize(symbols); ++id) {
    if (!is_tuned_[id]) continue;
    const auto usual = usual_.find(id);
    const bool is_usual = usual != usual_.end() && usual->second == symbols[id];
    const auto rows = row_lengths_.find(id);
    const bool is_short_row =
        rows != row_lengths_.end() && has_short_rows(symbols[id], evaluate(rows->second, symbols));
    const bool is_exact = is_usual || symbols[id] == 1 || is_short_row;
    assumptions[id] = is_exact ? Assumption{symbols[id], true} : Assumption{magnitude_of(symbols[id])};
    adds_something |= !is_usual && assumptions[id] != Assumption();
  }
  return adds_something ? std::optional(std::move(assumptions)) : std::nullopt;
}

std::optional<Assumptions> SizeClasses::usual() const {
  if (usual_.empty()) return std::nullopt;
  Assumptions assumptions(is_tuned_.size());
  for (const auto& [symbol, value] : usual_) assumptions[symbol] = {value, true};
  return assumptions;
}

bool SizeClasses::are_usual(std::span<const int64_t> symbols) const {
  return std::ranges::all_of(usual_, [&](const auto& each) { return symbols[each.first] == each.second; });
}

std::vector<ir::Guard> SizeClasses::guards_of(const Assumptions& assumptions, bool is_large) const {
  using Relation = ir::Guard::Relation;
  std::vector<ir::Guard> guards;
  for (int id = 0; id < std::ssize(assumptions); ++id) {
    const ir::Expr symbol = ir::Expr::symbol(id);
    const auto [size, is_exact] = assumptions[id];
    if (is_exact) guards.push_back({symbol - size, Relation::zero});
    if (is_exact || !is_large || !is_tuned_[id]) continue;
    const SizeClass& own = *std::ranges::find(size_classes, size, &SizeClass::magnitude);
    guards.push_back({symbol - own.first, Relation::nonnegative});
    guards.push_back({own.last - symbol, Relation::nonnegative});
  }
  if (is_large) guards.push_back({elements_ - fewest_elements, Relation::nonnegative});
  return guards;
}

ir::Graph with_assumptions(ir::Graph graph, const Assumptions& assumptions) {
  ir::substitute_symbols(graph, [&](const ir::Atom& symbol) -> std::optional<ir::Expr> {
    const auto [size, is_exact] = assumptions[symbol.id];
    if (graph.symbols[symbol.id].is_signed) return std::nullopt;
    return is_exact ? size : ir::Expr::symbol(symbol.id, size);
  });
  for (size_t id = 0; id < assumptions.size(); ++id) graph.symbols[id].typical = assumptions[id].size;
  return graph;
}

}  // namespace braze::driver
