#include "ir/expr/bounds.hpp"

#include <algorithm>

namespace braze::ir {
namespace {

constexpr int64_t unbounded_below = Interval{}.low;
constexpr int64_t unbounded_above = Interval{}.high;

bool is_finite(int64_t end) { return end != unbounded_below && end != unbounded_above; }

int64_t multiply_ends(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  int64_t product = 0;
  if (is_finite(a) && is_finite(b) && !__builtin_mul_overflow(a, b, &product)) return product;
  return (a < 0) == (b < 0) ? unbounded_above : unbounded_below;
}

int64_t add_ends(int64_t a, int64_t b, int64_t unbounded) {
  int64_t sum = 0;
  return is_finite(a) && is_finite(b) && !__builtin_add_overflow(a, b, &sum) ? sum : unbounded;
}

Interval multiply(Interval a, Interval b) {
  const auto [low, high] = std::minmax({multiply_ends(a.low, b.low), multiply_ends(a.low, b.high),
                                        multiply_ends(a.high, b.low), multiply_ends(a.high, b.high)});
  return {low, high};
}

enum class End : uint8_t { low, high };
End opposite(End end) { return end == End::low ? End::high : End::low; }

std::optional<Expr> extreme(const Expr& expr, End end);

std::optional<Expr> extreme(const AtomRef& atom, End end) {
  if (Expr fixed = Expr::of(atom); !fixed.varies()) return fixed;
  if (atom->kind == AtomKind::axis || atom->kind == AtomKind::mod) {
    return end == End::low ? Expr(0) : extreme((atom->kind == AtomKind::axis ? atom->left : atom->right) - 1, end);
  }
  if (atom->kind == AtomKind::floordiv && !atom->right.varies()) {
    if (const auto dividend = extreme(atom->left, end)) return floordiv(*dividend, atom->right);
  }
  const int64_t number = end == End::low ? atom->range.low : atom->range.high;
  return is_finite(number) ? std::optional<Expr>(number) : std::nullopt;
}

/// One end of the range of `expr` over its axes, as an expression in the symbols alone.
std::optional<Expr> extreme(const Expr& expr, End end) {
  Expr total = expr.constant();
  for (const Term& term : expr.terms()) {
    Expr product = term.coefficient;
    for (const AtomRef& factor : term.factors) {
      const std::optional<Expr> bound = extreme(factor, term.coefficient > 0 ? end : opposite(end));
      // A product grows with each factor only while none is negative.
      if (!bound || (term.factors.size() > 1 && factor->range.low < 0)) return std::nullopt;
      product *= *bound;
    }
    total += product;
  }
  return total;
}

bool provably_nonnegative(const Expr& expr);

/// Uses `min(a, b) <= a` and its kin to take one min or max out of the question.
bool nonnegative_by_cases(const Expr& expr) {
  for (const Term& term : expr.terms()) {
    const Atom& atom = *term.factors.front();
    if (term.factors.size() != 1 || (atom.kind != AtomKind::min && atom.kind != AtomKind::max)) continue;
    const Expr rest = expr - Expr::sum({term});
    const bool with_left = provably_nonnegative(rest + atom.left * term.coefficient);
    const bool either_suffices = (atom.kind == AtomKind::max) == (term.coefficient > 0);
    if (with_left == either_suffices) return with_left;
    return provably_nonnegative(rest + atom.right * term.coefficient);
  }
  return false;
}

bool provably_nonnegative(const Expr& expr) {
  // Each min or max doubles the cases, so the search stops at expressions of this many atoms.
  constexpr int64_t most_atoms_to_split = 16;
  const Interval range = range_of(expr);
  if (range.low >= 0 || range.high < 0) return range.low >= 0;
  if (expr.varies()) {
    if (const auto lowest = extreme(expr, End::low); lowest && provably_nonnegative(*lowest)) return true;
  }
  return expr.complexity() <= most_atoms_to_split && nonnegative_by_cases(expr);
}

}  // namespace

bool is_bounded(Interval range) { return is_finite(range.low) && is_finite(range.high); }

Interval range_of(const Expr& expr) {
  Interval total{expr.constant(), expr.constant()};
  for (const Term& term : expr.terms()) {
    Interval product{term.coefficient, term.coefficient};
    for (const AtomRef& factor : term.factors) product = multiply(product, factor->range);
    total = {add_ends(total.low, product.low, unbounded_below), add_ends(total.high, product.high, unbounded_above)};
  }
  return total;
}

Interval range_of(AtomKind kind, Interval left, Interval right) {
  if (kind == AtomKind::min) return {std::min(left.low, right.low), std::min(left.high, right.high)};
  if (kind == AtomKind::max) return {std::max(left.low, right.low), std::max(left.high, right.high)};
  const int64_t smallest = std::max<int64_t>(right.low, 1);
  const int64_t largest = std::max<int64_t>(right.high, 1);
  if (kind == AtomKind::mod) return {0, is_finite(largest) ? largest - 1 : largest};
  return {is_finite(left.low) ? floor_divide(left.low, left.low < 0 ? smallest : largest) : left.low,
          is_finite(left.high) ? floor_divide(left.high, left.high < 0 ? largest : smallest) : left.high};
}

bool provably_at_most(const Expr& a, const Expr& b) {
  if (a.is_constant() && b.is_constant()) return a.constant() <= b.constant();
  return provably_nonnegative(b - a);
}

bool provably_within(const Expr& index, const Expr& extent) {
  return provably_at_most(0, index) && provably_at_most(index, extent - 1);
}

bool provably_unequal(const Expr& a, const Expr& b) { return provably_at_most(a + 1, b) || provably_at_most(b + 1, a); }

}  // namespace braze::ir
