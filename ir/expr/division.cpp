// Simplifies floordiv and mod. This is what turns a chain of views back into plain strides.
#include <algorithm>
#include <numeric>

#include "ir/expr/bounds.hpp"
#include "ir/expr/expr.hpp"

namespace braze::ir {
namespace {

/// dividend == quotient * divisor + remainder, with no promise about the remainder's range.
struct Division {
  Expr quotient, remainder;
};

bool atom_less(const AtomRef& a, const AtomRef& b) { return compare(*a, *b) < 0; }

Term leading_term(const Expr& expr) { return expr.is_constant() ? Term{expr.constant(), {}} : expr.terms().back(); }

std::optional<Term> divide_term(const Term& term, const Term& by) {
  if (term.coefficient == std::numeric_limits<int64_t>::min() || term.coefficient % by.coefficient != 0) return {};
  if (!std::ranges::includes(term.factors, by.factors, atom_less)) return {};
  Term quotient{term.coefficient / by.coefficient, {}};
  std::ranges::set_difference(term.factors, by.factors, std::back_inserter(quotient.factors), atom_less);
  return quotient;
}

Division long_division(Expr dividend, const Expr& divisor) {
  const Term lead = leading_term(divisor);
  Division result;
  while (dividend != 0) {
    const Term term = leading_term(dividend);
    if (const std::optional<Term> quotient = divide_term(term, lead)) {
      const Expr step = Expr::sum({*quotient});
      result.quotient += step;
      dividend = dividend - step * divisor;
    } else {
      const Expr step = Expr::sum({term});
      result.remainder += step;
      dividend = dividend - step;
    }
  }
  return result;
}

/// Takes as many multiples of the divisor out of the dividend as can be seen.
Division take_multiples(const Expr& dividend, const Expr& divisor) {
  Division result = long_division(dividend, divisor);
  auto take = [&](int64_t count) {
    result.quotient += count;
    result.remainder = result.remainder - divisor * count;
  };
  if (!divisor.is_constant()) {
    if (result.remainder == -1 || provably_within(result.remainder + divisor, divisor)) take(-1);
    return result;
  }
  const Interval range = range_of(result.remainder);
  const int64_t lowest = floor_divide(range.low, divisor.constant());
  const bool in_one_period = is_bounded(range) && lowest == floor_divide(range.high, divisor.constant());
  take(in_one_period ? lowest : floor_divide(result.remainder.constant(), divisor.constant()));
  return result;
}

bool is_reduced(const Expr& remainder, const Expr& divisor) {
  return remainder == 0 || remainder == divisor - 1 || provably_within(remainder, divisor);
}

/// dividend == unit * high + low with low in [0, unit), and divisor == unit * periods.
struct Digits {
  Expr unit, high, low, periods;
};

/// Looks for a factor of the divisor below which the dividend's terms cannot change the quotient.
std::optional<Digits> split_low_digit(const Expr& dividend, const Expr& divisor) {
  for (const Term& term : dividend.terms()) {
    const Term lead = leading_term(divisor);
    if (term.coefficient == std::numeric_limits<int64_t>::min()) continue;
    Term common{std::gcd(term.coefficient, lead.coefficient), {}};
    std::ranges::set_intersection(term.factors, lead.factors, std::back_inserter(common.factors), atom_less);
    const Expr unit = Expr::sum({common});
    if (unit == 1 || unit == divisor || range_of(unit).low < 0) continue;
    const std::optional<Expr> periods = divide_exactly(divisor, unit);
    if (!periods) continue;
    const auto [high, low] = take_multiples(dividend, unit);
    if (is_reduced(low, unit)) return Digits{unit, high, low, *periods};
  }
  return std::nullopt;
}

const Atom* as_atom(const Expr& expr, AtomKind kind) {
  const Atom* atom = expr.as_atom();
  return atom != nullptr && atom->kind == kind ? atom : nullptr;
}

/// Rewrites one `x % c` as `x - c * (x / c)`, if that cancels against the other terms.
std::optional<Expr> cancel_one_mod(const Expr& expr) {
  for (const Term& term : expr.terms()) {
    for (size_t i = 0; i < term.factors.size(); ++i) {
      const Atom& atom = *term.factors[i];
      if (atom.kind != AtomKind::mod) continue;
      Term rest = term;
      rest.factors.erase(rest.factors.begin() + static_cast<ptrdiff_t>(i));
      const Expr expanded = atom.left - atom.right * floordiv(atom.left, atom.right);
      Expr candidate = expr + Expr::sum({rest}) * (expanded - Expr::of(term.factors[i]));
      if (candidate.complexity() < expr.complexity()) return candidate;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Expr> divide_exactly(const Expr& a, const Expr& divisor) {
  if (divisor == 0) return std::nullopt;
  const auto [quotient, remainder] = long_division(a, divisor);
  return remainder == 0 ? std::optional(quotient) : std::nullopt;
}

Expr floordiv(const Expr& a, const Expr& divisor) {
  if (divisor.is_constant()) {
    if (divisor.constant() <= 0) return 0;
    if (divisor == 1) return a;
    if (a.is_constant()) return floor_divide(a.constant(), divisor.constant());
  }
  const auto [quotient, rest] = take_multiples(a, divisor);
  if (is_reduced(rest, divisor)) return quotient;
  if (const auto digits = split_low_digit(rest, divisor)) return quotient + floordiv(digits->high, digits->periods);
  if (const Atom* inner = as_atom(rest, AtomKind::floordiv)) {
    return quotient + floordiv(inner->left, inner->right * divisor);
  }
  if (const Atom* inner = as_atom(rest, AtomKind::mod)) {
    if (const auto periods = divide_exactly(inner->right, divisor)) {
      return quotient + mod(floordiv(inner->left, divisor), *periods);
    }
  }
  return quotient + Expr::opaque(AtomKind::floordiv, rest, divisor);
}

Expr mod(const Expr& a, const Expr& divisor) {
  if (divisor.is_constant()) {
    if (divisor.constant() <= 1) return 0;
    if (a.is_constant()) return floor_modulo(a.constant(), divisor.constant());
  }
  Expr rest = take_multiples(a, divisor).remainder;
  if (is_reduced(rest, divisor)) return rest;
  if (const auto digits = split_low_digit(rest, divisor)) {
    return digits->unit * mod(digits->high, digits->periods) + digits->low;
  }
  if (const Atom* inner = as_atom(rest, AtomKind::mod); inner != nullptr && divide_exactly(inner->right, divisor)) {
    return mod(inner->left, divisor);
  }
  return Expr::opaque(AtomKind::mod, rest, divisor);
}

Expr ceildiv(const Expr& a, const Expr& divisor) {
  if (a.is_constant() && divisor.is_constant()) return -floordiv(-a, divisor);  // cannot overflow on a huge divisor
  return floordiv(a + divisor - 1, divisor);
}

Expr recombine(const Expr& expr) {
  Expr result = expr;
  while (const std::optional<Expr> simpler = cancel_one_mod(result)) result = *simpler;
  return result;
}

}  // namespace braze::ir
