#include "ir/graph/symbol_sources.hpp"

#include <algorithm>
#include <set>

namespace braze::ir {

SymbolSources::SymbolSources(const Graph& graph) : is_known_(graph.symbols.size()) {
  std::vector<Equation> open;
  for (const Equation::Side side : {Equation::Side::size, Equation::Side::stride}) {
    for (size_t i = 0; i < graph.parameters.size(); ++i) {
      const Parameter& parameter = graph.parameters[i];
      const Shape& exprs = side == Equation::Side::size ? graph.type(parameter.value).shape : parameter.strides;
      for (size_t d = 0; d < exprs.size(); ++d) open.push_back({exprs[d], side, i, d});
    }
  }
  for (const Guard& guard : graph.guards) {
    if (guard.relation == Guard::Relation::zero && !has_read_size(graph, guard.expr)) open.push_back({guard.expr});
  }
  auto pass = [&](int symbol) {
    is_known_[symbol] = true;
    passed_.push_back(symbol);
  };
  for (int symbol = 0; symbol < std::ssize(is_known_); ++symbol) {
    is_known_[symbol] = graph.symbols[symbol].is_read;
    if (graph.symbols[symbol].is_signed) pass(symbol);
  }
  for (int symbol = 0; symbol < std::ssize(is_known_); ++symbol) {
    while (!is_known_[symbol]) {
      if (std::erase_if(open, [&](const Equation& each) { return try_to_solve(each); }) == 0) pass(symbol);
    }
  }
}

/// Says whether the equation is used up.
bool SymbolSources::try_to_solve(const Equation& equation) {
  std::set<int> unknown;
  for_each_atom(equation.expr, [&](const Atom& atom) {
    if (atom.is_leaf() && !is_known_[atom.id]) unknown.insert(atom.id);
  });
  if (unknown.size() != 1) return unknown.empty();
  const int symbol = *unknown.begin();
  const Expr atom = Expr::symbol(symbol);
  const auto terms = equation.expr.terms();
  const auto term = std::ranges::find_if(
      terms, [&](const Term& each) { return each.factors.size() == 1 && Expr::of(each.factors[0]) == atom; });
  if (term == terms.end()) return false;
  Solution solution{symbol, term->coefficient, equation};
  solution.equation.expr = equation.expr - atom * term->coefficient;
  if (solution.equation.expr.contains(AtomKind::symbol, symbol)) return false;
  solutions_.push_back(std::move(solution));
  return is_known_[symbol] = true;
}

std::vector<Expr> SymbolSources::solve(std::span<const Shape> sizes, std::span<const Shape> strides,
                                       std::span<const Expr> passed_values) const {
  std::vector<Expr> values(is_known_.size());
  for (size_t i = 0; i < passed_.size(); ++i) values[passed_[i]] = passed_values[i];
  for (const auto& [symbol, coefficient, equation] : solutions_) {
    const auto& [rest, side, parameter, dim] = equation;
    Expr multiple = -substitute(rest, [&](const Atom& known) { return values[known.id]; });
    if (side != Equation::Side::zero) multiple += (side == Equation::Side::size ? sizes : strides)[parameter][dim];
    values[symbol] =
        coefficient > 0 ? floordiv(multiple, coefficient) : floordiv(-multiple, checked_multiply(coefficient, -1));
  }
  return values;
}

}  // namespace braze::ir
