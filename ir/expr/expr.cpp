#include "ir/expr/expr.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/expr/bounds.hpp"
#include "ir/expr/estimate.hpp"
#include "support/diagnostics.hpp"
#include "support/hash.hpp"

namespace braze::ir {
namespace {

// Multiplying sums out doubles the terms with each factor. The elements of a padded volume have a few dozen.
constexpr size_t most_terms = 4096;

// Larger atoms are ordered by their hashes. People read the smaller ones, and like to see `i0` before `i1`.
constexpr int64_t most_atoms_in_order = 16;

constexpr unsigned bit(AtomKind kind) { return 1U << static_cast<unsigned>(kind); }

unsigned kinds_within(const Expr& expr) {
  unsigned kinds = 0;
  for (const Term& term : expr.terms()) {
    for (const AtomRef& factor : term.factors) kinds |= factor->kinds_within;
  }
  return kinds;
}

Expr make_atom(AtomKind kind, int id, const Expr& left, const Expr& right, Interval range, int64_t typical = 0) {
  Atom atom{kind, id, left, right, range, bit(kind), 1, support::hash_combine(bit(kind), id, left.hash(), right.hash()),
            0};
  atom.magnitude = typical > 0 ? static_cast<double>(typical) : magnitude_from_parts(atom);
  if (!atom.is_leaf()) {
    atom.kinds_within |= kinds_within(left) | kinds_within(right);
    atom.complexity += left.complexity() + right.complexity();
  }
  return Expr::of(std::make_shared<const Atom>(std::move(atom)));
}

// By degree, then by factors: an order that multiplication keeps, which long division relies on.
std::strong_ordering compare_factors(const Term& a, const Term& b) {
  if (auto order = a.factors.size() <=> b.factors.size(); order != 0) return order;
  for (size_t i = 0; i < a.factors.size(); ++i) {
    if (auto order = compare(*a.factors[i], *b.factors[i]); order != 0) return order;
  }
  return std::strong_ordering::equal;
}

std::vector<Term> terms_with_constant(const Expr& expr) {
  std::vector<Term> terms(expr.terms().begin(), expr.terms().end());
  if (expr.constant() != 0) terms.push_back({expr.constant(), {}});
  return terms;
}

/// Visits each atom once, and keeps those in which nothing is replaced.
class Substituter {
 public:
  explicit Substituter(const Substitution& replace) : replace_(replace) {}

  /// Nothing if it stays as it is.
  std::optional<Expr> operator()(const Expr& expr) {
    std::vector<Term> terms;
    bool has_changed = false;
    for (const Term& term : expr.terms()) {
      Term kept{term.coefficient, {}};
      std::optional<Expr> replaced;
      for (const AtomRef& factor : term.factors) {
        const std::optional<Expr> made = factor->is_leaf() ? of_leaf(*factor) : of_inner(*factor);
        made ? void(replaced = replaced.value_or(1) * *made) : kept.factors.push_back(factor);
      }
      has_changed |= replaced.has_value();
      if (replaced) {
        std::ranges::move(terms_with_constant(Expr::sum({std::move(kept)}) * *replaced), std::back_inserter(terms));
      } else {
        terms.push_back(std::move(kept));
      }
    }
    return has_changed ? std::optional(Expr::sum(std::move(terms), expr.constant())) : std::nullopt;
  }

 private:
  std::optional<Expr> of_leaf(const Atom& atom) {
    if (std::optional<Expr> replacement = replace_(atom)) return replacement;
    const std::optional<Expr> extent = (*this)(atom.left);
    return extent ? std::optional(Expr::axis(atom.id, *extent)) : std::nullopt;
  }

  std::optional<Expr> of_inner(const Atom& atom) {
    if (const auto known = done_.find(&atom); known != done_.end()) return known->second;
    const std::optional<Expr> left = (*this)(atom.left);
    const std::optional<Expr> right = (*this)(atom.right);
    if (!left && !right) return done_[&atom];
    constexpr std::array simplifiers{floordiv, mod, min, max};
    const auto simplify = simplifiers[static_cast<int>(atom.kind) - static_cast<int>(AtomKind::floordiv)];
    return done_[&atom] = simplify(left.value_or(atom.left), right.value_or(atom.right));
  }

  const Substitution& replace_;
  std::unordered_map<const Atom*, std::optional<Expr>> done_;
};

template <class Leaf>
int64_t evaluate_with(const Expr& expr, const Leaf& leaf) {
  auto value_of = [&](const Atom& atom) -> int64_t {
    if (atom.is_leaf()) return leaf(atom);
    const int64_t left = evaluate_with(atom.left, leaf);
    return evaluate(atom.kind, left, evaluate_with(atom.right, leaf));
  };
  int64_t total = expr.constant();
  for (const Term& term : expr.terms()) {
    int64_t product = term.coefficient;
    for (const AtomRef& factor : term.factors) product = checked_multiply(product, value_of(*factor));
    total = checked_add(total, product);
  }
  return total;
}

}  // namespace

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) support::fail("a size is too large: {} + {} overflows 64 bits", a, b);
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) support::fail("a size is too large: {} * {} overflows 64 bits", a, b);
  return product;
}

Expr Expr::symbol(int id, int64_t typical) { return make_atom(AtomKind::symbol, id, 0, 0, {.low = 0}, typical); }

Expr Expr::signed_symbol(int id) { return make_atom(AtomKind::symbol, id, 0, 0, {}); }

Expr Expr::loaded(int value) { return make_atom(AtomKind::loaded, value, 0, 0, {}); }

Expr Expr::axis(int id, const Expr& extent) {
  if (extent == 1) return 0;
  return make_atom(AtomKind::axis, id, extent, 0, {0, std::max<int64_t>(range_of(extent - 1).high, 0)});
}

Expr Expr::opaque(AtomKind kind, const Expr& left, const Expr& right) {
  return make_atom(kind, 0, left, right, range_of(kind, range_of(left), range_of(right)));
}

Expr Expr::of(AtomRef atom) {
  Expr expr;
  expr.terms_ = std::make_shared<const std::vector<Term>>(1, Term{1, {std::move(atom)}});
  return expr;
}

Expr Expr::sum(std::vector<Term> terms, int64_t constant) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return compare_factors(a, b) < 0; });
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant = checked_add(constant, term.coefficient);
    } else if (!merged.empty() && compare_factors(merged.back(), term) == 0) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  Expr expr(constant);
  if (!merged.empty()) expr.terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
  return expr;
}

const Atom* Expr::as_atom() const {
  if (constant_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().get() : nullptr;
}

bool Expr::contains(AtomKind kind) const { return (kinds_within(*this) & bit(kind)) != 0; }

bool Expr::contains(AtomKind kind, int id) const {
  return std::ranges::any_of(terms(), [&](const Term& term) {
    return std::ranges::any_of(term.factors, [&](const AtomRef& atom) {
      if ((atom->kinds_within & bit(kind)) == 0) return false;
      return atom->is_leaf() ? atom->id == id : atom->left.contains(kind, id) || atom->right.contains(kind, id);
    });
  });
}

int64_t Expr::complexity() const {
  int64_t total = 0;
  for (const Term& term : terms()) {
    for (const AtomRef& factor : term.factors) total += factor->complexity;
  }
  return total;
}

size_t Expr::hash() const {
  size_t seed = support::hash_combine(0, constant_);
  for (const Term& term : terms()) {
    seed = support::hash_combine(seed, term.coefficient);
    for (const AtomRef& factor : term.factors) seed = support::hash_combine(seed, factor->hash);
  }
  return seed;
}

Expr operator+(const Expr& a, const Expr& b) {
  const int64_t constant = checked_add(a.constant_, b.constant_);
  if (a.is_constant() || b.is_constant()) {
    Expr sum = a.is_constant() ? b : a;
    sum.constant_ = constant;
    return sum;
  }
  std::vector<Term> terms = *a.terms_;
  terms.insert(terms.end(), b.terms_->begin(), b.terms_->end());
  return Expr::sum(std::move(terms), constant);
}

Expr operator*(const Expr& a, const Expr& b) {
  if (a.is_constant() && b.is_constant()) return checked_multiply(a.constant_, b.constant_);
  if (a == 1) return b;
  if (b == 1) return a;
  const std::vector<Term> right_terms = terms_with_constant(b);
  if (!a.is_constant() && !b.is_constant() && a.terms().size() * right_terms.size() > most_terms)
    support::fail("a symbolic size is too complex: it has more than {} terms. Keep some sizes exact.", most_terms);
  std::vector<Term> products;
  for (const Term& left : terms_with_constant(a)) {
    for (const Term& right : right_terms) {
      Term& product = products.emplace_back(Term{checked_multiply(left.coefficient, right.coefficient), {}});
      std::ranges::merge(left.factors, right.factors, std::back_inserter(product.factors),
                         [](const AtomRef& x, const AtomRef& y) { return compare(*x, *y) < 0; });
    }
  }
  return Expr::sum(std::move(products));
}

std::strong_ordering compare(const Atom& a, const Atom& b) {
  if (&a == &b) return std::strong_ordering::equal;
  if (auto order = std::pair(a.kind, a.id) <=> std::pair(b.kind, b.id); order != 0) return order;
  auto summary = [](const Atom& atom) { return atom.complexity > most_atoms_in_order ? atom.hash | 1U : 0; };
  if (auto order = summary(a) <=> summary(b); order != 0) return order;
  if (auto order = compare(a.left, b.left); order != 0) return order;
  return compare(a.right, b.right);
}

std::strong_ordering compare(const Expr& a, const Expr& b) {
  if (a.terms_ != b.terms_) {
    if (auto order = a.terms().size() <=> b.terms().size(); order != 0) return order;
    for (size_t i = 0; i < a.terms().size(); ++i) {
      if (auto order = compare_factors(a.terms()[i], b.terms()[i]); order != 0) return order;
      if (auto order = a.terms()[i].coefficient <=> b.terms()[i].coefficient; order != 0) return order;
    }
  }
  return a.constant_ <=> b.constant_;
}

Expr min(const Expr& a, const Expr& b) {
  if (provably_at_most(a, b)) return a;
  if (provably_at_most(b, a)) return b;
  return compare(a, b) < 0 ? Expr::opaque(AtomKind::min, a, b) : Expr::opaque(AtomKind::min, b, a);
}

Expr max(const Expr& a, const Expr& b) {
  if (provably_at_most(a, b)) return b;
  if (provably_at_most(b, a)) return a;
  return compare(a, b) < 0 ? Expr::opaque(AtomKind::max, a, b) : Expr::opaque(AtomKind::max, b, a);
}

Expr substitute(const Expr& expr, const Substitution& replace) { return Substituter(replace)(expr).value_or(expr); }

Expr substitute_axis(const Expr& expr, int axis, const Expr& replacement) {
  if (!expr.contains(AtomKind::axis, axis)) return expr;
  return substitute(expr, [&](const Atom& atom) {
    return atom.kind == AtomKind::axis && atom.id == axis ? std::optional(replacement) : std::nullopt;
  });
}

void for_each_atom(const Expr& expr, const std::function<void(const Atom&)>& visit) {
  for (const Term& term : expr.terms()) {
    for (const AtomRef& factor : term.factors) {
      visit(*factor);
      if (factor->is_leaf()) continue;
      for_each_atom(factor->left, visit);
      for_each_atom(factor->right, visit);
    }
  }
}

std::optional<Expr> stride_along(const Expr& expr, int axis) {
  std::vector<Term> stride;
  for (const Term& term : expr.terms()) {
    Term rest{term.coefficient, {}};
    for (const AtomRef& factor : term.factors) {
      if (factor->kind == AtomKind::axis && factor->id == axis) continue;
      if (!factor->is_leaf() &&
          (factor->left.contains(AtomKind::axis, axis) || factor->right.contains(AtomKind::axis, axis)))
        return std::nullopt;
      rest.factors.push_back(factor);
    }
    const size_t degree = term.factors.size() - rest.factors.size();
    if (degree > 1) return std::nullopt;
    if (degree == 1) stride.push_back(std::move(rest));
  }
  return Expr::sum(std::move(stride));
}

int64_t evaluate(AtomKind kind, int64_t left, int64_t right) {
  switch (kind) {
    case AtomKind::floordiv: return right > 0 ? floor_divide(left, right) : 0;
    case AtomKind::mod: return right > 0 ? floor_modulo(left, right) : 0;
    case AtomKind::min: return std::min(left, right);
    default: return std::max(left, right);
  }
}

int64_t evaluate_symbolic(const Expr& expr, std::span<const int64_t> symbols) {
  return evaluate_with(expr, [&](const Atom& atom) {
    support::ensure(atom.kind == AtomKind::symbol && atom.id < std::ssize(symbols), "a size has an unbound atom");
    return symbols[atom.id];
  });
}

int64_t evaluate(const Expr& expr, const std::function<int64_t(const Atom&)>& leaf) {
  return evaluate_with(expr, leaf);
}

std::string to_string(const Expr& expr, std::span<const std::string> names) {
  if (expr.is_constant()) return std::to_string(expr.constant());
  return spell(expr, [&](const AtomRef& atom) {
    if (atom->kind == AtomKind::symbol && atom->id < std::ssize(names)) return names[atom->id];
    const std::string_view opening = atom_openings[static_cast<int>(atom->kind)];
    if (atom->is_leaf()) return fmt::format("{}{}", opening, atom->id);
    return fmt::format("{}{}, {})", opening, to_string(atom->left, names), to_string(atom->right, names));
  });
}

std::string spell(const Expr& expr, const std::function<std::string(const AtomRef&)>& spell_atom) {
  std::string text;
  for (const Term& term : terms_with_constant(expr)) {
    std::string magnitude = std::to_string(term.coefficient);
    if (term.coefficient < 0) magnitude.erase(0, 1);
    if (text.empty()) {
      text = term.coefficient < 0 ? "-" : "";
    } else {
      text += term.coefficient < 0 ? " - " : " + ";
    }
    if (term.factors.empty() || magnitude != "1") text += term.factors.empty() ? magnitude : magnitude + "*";
    text += support::join(term.factors, spell_atom, "*");
  }
  return text.empty() ? "0" : text;
}

}  // namespace braze::ir
