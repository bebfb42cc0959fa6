#include "frontend/tracing/symbols.hpp"

#include <algorithm>

#include "frontend/tensor/door/door.hpp"
#include "frontend/tensor/operator_scope.hpp"
#include "frontend/tracing/trace.hpp"
#include "ir/expr/bounds.hpp"

namespace braze::frontend {

using ir::Expr;
using Relation = ir::Guard::Relation;

// A size that is divided again and again doubles its expression each time. Past this many atoms it is made exact.
constexpr int64_t most_complex_size = 256;

Expr Symbols::add(int64_t value, bool is_signed) {
  values_.push_back(value);
  replacements_.emplace_back();
  return graph_.add_symbol(fmt::format("s{}", graph_.symbols.size()), is_signed);
}

Expr Symbols::add_read(int64_t guess) {
  if (!Trace::current()->nesting().open.empty())
    reject("a size cannot depend on values inside a branch, a loop, a region or vmap");
  Expr symbol = add(guess);
  graph_.symbols.back().is_read = has_reads_ = true;
  return symbol;
}

void Symbols::make_exact(const Expr& expr) {
  if (is_read(resolve(expr)))
    reject("a size that depends on values is not known while tracing, and so cannot become a C++ number");
  is_zero(expr - evaluate(expr, values_));
}

std::optional<Expr> Symbols::replacement(const ir::Atom& symbol) const {
  const std::optional<Expr>& direct = replacements_[symbol.id];
  return direct ? std::optional(resolve(*direct)) : std::nullopt;
}

Expr Symbols::resolve(const Expr& expr) const {
  return ir::substitute(expr, [this](const ir::Atom& symbol) { return replacement(symbol); });
}

void Symbols::assume(ir::Guard guard) {
  if (relevance != 1) {
    if (guard.relation == Relation::nonzero) guard = {ir::max(guard.expr, -guard.expr) - 1, Relation::nonnegative};
    guard.expr *= relevance;
  }
  std::vector<ir::Guard>& known = is_read(guard.expr) ? deferred_ : graph_.guards;
  if (std::ranges::count(known, guard) == 0) (held_back != nullptr ? *held_back : known).push_back(guard);
}

// Solves `c * s + k == 0` and `s - t == 0`. Other equations stay guards, and a reshape bridges the two forms.
void Symbols::learn_from_equation(const Expr& zero) {
  const auto terms = zero.terms();
  auto is_symbol = [](const ir::Term& term) { return term.factors.size() == 1 && term.factors[0]->is_leaf(); };
  if (!std::ranges::all_of(terms, is_symbol)) return;
  if (is_read(zero)) return learn_of_read_size(zero);
  if (terms.size() == 1) {
    const int id = terms[0].factors[0]->id;
    replacements_[id] = values_[id];
  } else if (terms.size() == 2 && zero.constant() == 0 && terms[0].coefficient == -terms[1].coefficient) {
    // The one that is known not to be negative is the one to keep.
    const size_t kept = terms[0].factors[0]->range.low < terms[1].factors[0]->range.low ? 1 : 0;
    replacements_[terms[1 - kept].factors[0]->id] = Expr::of(terms[kept].factors[0]);
  }
}

// The size that is read last gives way, and its `read_size` becomes a check.
void Symbols::learn_of_read_size(const Expr& zero) {
  const ir::Term last = std::ranges::max(zero.terms(), {}, [&](const ir::Term& term) {
    return std::pair(graph_.symbols[term.factors[0]->id].is_read, term.factors[0]->id);
  });
  const Expr rest = Expr::of(last.factors[0]) - zero * last.coefficient;
  if (std::abs(last.coefficient) != 1 || !ir::provably_at_most(0, rest)) return;
  replacements_[last.factors[0]->id] = rest;
  for (const auto& [expr, relation] : std::exchange(deferred_, {})) {
    if (const Expr resolved = resolve(expr); !resolved.is_constant()) assume({resolved, relation});
  }
}

bool Symbols::is_zero(const Expr& expr) {
  const Expr resolved = resolve(expr);
  if (resolved == 0 || ir::provably_unequal(resolved, 0)) return resolved == 0;
  const bool holds = evaluate(resolved, values_) == 0;
  assume({resolved, holds ? Relation::zero : Relation::nonzero});
  if (holds && relevance == 1 && held_back == nullptr) learn_from_equation(resolved);
  return holds;
}

bool Symbols::is_nonnegative(const Expr& expr) {
  const Expr resolved = resolve(expr);
  const bool holds = evaluate(resolved, values_) >= 0;
  const Expr claim = holds ? resolved : -resolved - 1;
  if (!ir::provably_at_most(0, claim)) assume({claim, Relation::nonnegative});
  return holds;
}

UnlessEmpty::UnlessEmpty(const Shape& shape) {
  if (Trace* trace = Trace::current()) trace->symbols().relevance = ir::min(ir::product(to_exprs(shape)), 1);
}

UnlessEmpty::~UnlessEmpty() {
  if (Trace* trace = Trace::current()) trace->symbols().relevance = 1;
}

Expr to_expr(const Dim& dim) {
  const detail::SymbolicDim* symbolic = Access::symbolic(dim);
  if (symbolic == nullptr) return static_cast<int64_t>(dim);
  if (Trace::current() == nullptr || Trace::current()->id() != symbolic->trace) {
    reject("a symbolic Dim is used outside the trace that made it. Return it from the jitted function instead.");
  }
  return symbolic->expr;
}

ir::Shape to_exprs(const Shape& shape) {
  ir::Shape exprs;
  exprs.reserve(shape.size());
  for (const Dim& size : shape) exprs.push_back(to_expr(size));
  return exprs;
}

Dim to_dim(const Expr& expr) {
  if (expr.is_constant()) return expr.constant();
  Trace& trace = *Trace::current();
  const int64_t value = evaluate(expr, trace.symbols().values());
  if (expr.complexity() > most_complex_size) {
    const Override needed(trace.symbols().held_back, nullptr);
    for_each_atom(expr, [&](const ir::Atom& atom) {
      if (atom.is_leaf())
        trace.symbols().make_exact(atom.range.low < 0 ? Expr::signed_symbol(atom.id) : Expr::symbol(atom.id));
    });
    return value;
  }
  return Access::dim(value, std::make_shared<const detail::SymbolicDim>(detail::SymbolicDim{expr, trace.id()}));
}

Shape to_dims(const ir::Shape& shape) {
  Shape dims;
  for (const Expr& size : shape) dims.push_back(to_dim(size));
  return dims;
}

bool known_equal(const Dim& a, const Dim& b) {
  if (mode().call != nullptr) return are_the_same_slot(a, b);
  const Expr difference = to_expr(a) - to_expr(b);
  return difference.is_constant() ? difference == 0 : Trace::current()->symbols().resolve(difference) == 0;
}

bool takes_shortcut_on(const Dim& size) {
  if (to_expr(size).is_constant()) return true;
  Symbols& symbols = Trace::current()->symbols();
  symbols.has_taken_shortcut |= symbols.allows_shortcuts;
  return symbols.allows_shortcuts;
}

Dim product(const Shape& shape) { return to_dim(ir::product(to_exprs(shape))); }

}  // namespace braze::frontend
