#include "exporter/symbols.hpp"

#include <algorithm>

#include "exporter/primitives.hpp"
#include "ir/graph/symbol_sources.hpp"
#include "support/diagnostics.hpp"

namespace braze::exporter {
namespace {

using ir::Expr;

std::set<int> symbols_in_nodes(ir::Graph graph) {
  std::set<int> found;
  ir::substitute_symbols(graph, [&](const ir::Atom& symbol) {
    found.insert(symbol.id);
    return std::nullopt;
  });
  return found;
}

void require(Builder& builder, const ir::Guard& guard, const std::string& complaint,
             std::optional<Wire>& check_status) {
  using Relation = ir::Guard::Relation;
  if (guard.expr.is_constant() && guard.holds({})) return;
  const Wire value = builder.sizes({guard.expr});
  const Wire holds = guard.relation == Relation::nonnegative ? 0 <= value : equal(value, 0);
  join(check_status, builder.require_zero(cast(guard.relation == Relation::nonzero ? holds : ~holds, i64), complaint));
}

}  // namespace

std::vector<std::string> names_of_symbols(const ir::Graph& graph) {
  std::vector<std::string> names(graph.symbols.size());
  std::ranges::transform(graph.symbols, names.begin(), &ir::Symbol::name);
  return names;
}

void bind_symbols(Builder& builder, const ir::Graph& graph, const Wires& parameters,
                  std::optional<Wire>& check_status) {
  const std::vector<std::string> names = names_of_symbols(graph);

  // Each size that a caller chooses is a further symbol, until the graph's own are known.
  auto next_id = static_cast<int>(graph.symbols.size());
  std::vector<ir::Shape> shapes;
  for (const ir::Parameter& parameter : graph.parameters) {
    ir::Shape& shape = shapes.emplace_back(graph.type(parameter.value).shape);
    for (int64_t d = 0; d < std::ssize(shape); ++d) {
      if (shape[d].is_constant()) continue;
      const Wire& tensor = parameters[shapes.size() - 1];
      builder.define_symbol(next_id, builder.add("Shape", {tensor}, {i64}, {{"start", d}, {"end", d + 1}})[0]);
      shape[d] = Expr::symbol(next_id++);
    }
  }

  // Tensors have no strides in ONNX, so a symbol for one is of no matter, unless the function has asked for it.
  const ir::SymbolSources sources(graph);
  std::set<int> needed = symbols_in_nodes(graph);
  std::vector<Expr> passed;
  for (const int id : sources.passed()) {
    if (graph.symbols[id].is_signed) needed.insert(id);
    if (needed.contains(id))
      builder.define_symbol(id, reshape(builder.add_input(builder.take_name(names[id]), {i64}), {1}));
    passed.push_back(graph.symbols[id].is_signed ? Expr::signed_symbol(id) : Expr::symbol(id));
  }
  const std::vector<Expr> values = sources.solve(shapes, shapes, passed);
  auto solved = [&](const Expr& expr) {
    return substitute(expr, [&](const ir::Atom& symbol) { return values[symbol.id]; });
  };
  auto is_known = [&](const Expr& expr) {
    return std::ranges::none_of(
        sources.passed(), [&](int id) { return !needed.contains(id) && expr.contains(ir::AtomKind::symbol, id); });
  };

  for (size_t i = 0; i < shapes.size(); ++i) {
    const ir::Type& type = graph.type(graph.parameters[i].value);
    const std::string complaint = fmt::format("{} must be {}", graph.parameters[i].name, to_string(type, names));
    for (int d = 0; d < type.rank(); ++d)
      require(builder, {solved(type.shape[d]) - shapes[i][d]}, complaint, check_status);
  }
  for (const ir::Guard& guard : graph.guards) {
    if (!has_read_size(graph, guard.expr) && is_known(solved(guard.expr)))
      require(builder, {solved(guard.expr), guard.relation}, "the trace needs " + to_string(guard, names),
              check_status);
  }
  std::map<int, Wire> bound;
  for (const int id : needed) {
    if (!graph.symbols[id].is_read) bound[id] = builder.sizes({values[id]});
  }
  builder.keep_symbols(std::move(bound));
}

void read_symbol(Builder& builder, const ir::Graph& graph, const Expr& size, const Wire& value,
                 std::optional<Wire>& check_status) {
  const ir::Atom* symbol = size.as_atom();
  if (symbol == nullptr || !symbol->is_leaf() || builder.has_symbol(symbol->id))
    return join(check_status, builder.require_zero(cast(~equal(value, builder.number(size)), i64),
                                                   "a size that is read must equal another"));
  builder.define_symbol(symbol->id, reshape(value, {1}));
  for (const ir::Guard& guard : graph.guards) {
    bool is_due = guard.expr.contains(ir::AtomKind::symbol, symbol->id);
    for_each_atom(guard.expr, [&](const ir::Atom& atom) { is_due &= !atom.is_leaf() || builder.has_symbol(atom.id); });
    if (is_due) require(builder, guard, "the trace needs " + to_string(guard, names_of_symbols(graph)), check_status);
  }
}

}  // namespace braze::exporter
