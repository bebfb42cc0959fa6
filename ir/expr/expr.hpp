// Integer expressions: the sizes of a graph and the indices of a kernel.
//
// An Expr is a polynomial over atoms, kept in one canonical form, so equal polynomials compare equal. A constant
// allocates nothing. Division lives in division.cpp and what can be proved in bounds.hpp.
//
// Atoms are shared, and written out as a tree an expression can be exponentially larger. So an atom keeps what is asked
// of it most, and no pass walks into one that cannot matter to it.
#pragma once
#include <array>
#include <compare>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace braze::ir {

/// Both ends included. The ends of int64_t stand for "unbounded".
struct Interval {
  int64_t low = std::numeric_limits<int64_t>::min();
  int64_t high = std::numeric_limits<int64_t>::max();
};

struct Atom;
using AtomRef = std::shared_ptr<const Atom>;

struct Term {
  int64_t coefficient = 1;
  std::vector<AtomRef> factors;  // sorted
};

enum class AtomKind : uint8_t {
  symbol,  // fixed for the length of a call
  axis,    // a loop variable in [0, left)
  loaded,  // an integer that a kernel has computed
  floordiv,
  mod,
  min,
  max,
};

class Expr {
 public:
  Expr(int64_t constant = 0) : constant_(constant) {}

  /// A size, which is never negative. `typical` tells the cost models its magnitude, if that is known.
  static Expr symbol(int id, int64_t typical = 0);
  /// A run-time integer of either sign.
  static Expr signed_symbol(int id);
  static Expr axis(int id, const Expr& extent);
  static Expr loaded(int value);
  /// `kind(left, right)` as it stands. Call floordiv, mod, min or max to have it simplified.
  static Expr opaque(AtomKind kind, const Expr& left, const Expr& right);
  static Expr of(AtomRef atom);
  static Expr sum(std::vector<Term> terms, int64_t constant = 0);

  bool is_constant() const { return !terms_; }
  /// The constant term.
  int64_t constant() const { return constant_; }
  std::span<const Term> terms() const { return terms_ ? std::span<const Term>(*terms_) : std::span<const Term>(); }
  /// The atom, if this is one atom and nothing more.
  const Atom* as_atom() const;

  bool contains(AtomKind kind) const;
  bool contains(AtomKind kind, int id) const;
  /// Whether it holds an axis or a loaded value, and so changes while a kernel runs.
  bool varies() const { return contains(AtomKind::axis) || contains(AtomKind::loaded); }
  /// The number of atoms, nested ones included.
  int64_t complexity() const;
  size_t hash() const;

  friend Expr operator+(const Expr& a, const Expr& b);
  friend Expr operator*(const Expr& a, const Expr& b);
  friend Expr operator-(const Expr& a) { return a * -1; }
  friend Expr operator-(const Expr& a, const Expr& b) { return a + -b; }
  Expr& operator+=(const Expr& other) { return *this = *this + other; }
  Expr& operator*=(const Expr& other) { return *this = *this * other; }

  /// Equality of form. Two forms of one value may differ where division is involved.
  friend bool operator==(const Expr& a, const Expr& b) { return compare(a, b) == 0; }
  /// An arbitrary but repeatable order of forms.
  friend std::strong_ordering compare(const Expr& a, const Expr& b);

 private:
  int64_t constant_;
  std::shared_ptr<const std::vector<Term>> terms_;  // by rising degree; null for a constant
};

struct Atom {
  AtomKind kind;
  int id;
  Expr left, right;

  // Derived from the above.
  Interval range;
  unsigned kinds_within;  // a bit for each AtomKind
  int64_t complexity;
  size_t hash;
  double magnitude;  // for estimates; no part of its identity

  bool is_leaf() const { return kind <= AtomKind::loaded; }
};

std::strong_ordering compare(const Atom& a, const Atom& b);

/// Rounds down. The divisor must be positive wherever the result is used.
Expr floordiv(const Expr& a, const Expr& divisor);
Expr mod(const Expr& a, const Expr& divisor);
Expr ceildiv(const Expr& a, const Expr& divisor);
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);
/// `a / divisor`, if that leaves no remainder whatever the atoms are.
std::optional<Expr> divide_exactly(const Expr& a, const Expr& divisor);
/// Undoes splits into digits: `c * (x / c) + x % c` becomes `x`.
Expr recombine(const Expr& expr);

/// Returns the replacement for a symbol, an axis or a loaded value, or nothing to keep it.
using Substitution = std::function<std::optional<Expr>(const Atom&)>;
Expr substitute(const Expr& expr, const Substitution& replace);
Expr substitute_axis(const Expr& expr, int axis, const Expr& replacement);
/// Visits nested atoms too, but not the extents of axes.
void for_each_atom(const Expr& expr, const std::function<void(const Atom&)>& visit);

/// How much `expr` grows per step of `axis`; nothing if that is not the same at every step.
std::optional<Expr> stride_along(const Expr& expr, int axis);

/// One floordiv, mod, min or max.
int64_t evaluate(AtomKind kind, int64_t left, int64_t right);
int64_t evaluate_symbolic(const Expr& expr, std::span<const int64_t> symbols);
/// The value for the given symbols. Throws on overflow; a zero divisor, which only empty tensors produce, gives 0.
inline int64_t evaluate(const Expr& expr, std::span<const int64_t> symbols) {
  return expr.is_constant() ? expr.constant() : evaluate_symbolic(expr, symbols);
}
/// The same with axes and loaded values.
int64_t evaluate(const Expr& expr, const std::function<int64_t(const Atom&)>& leaf);

/// Symbols beyond `names` are called s0, s1 and so on; axes are i0, i1 and loaded values v0, v1.
std::string to_string(const Expr& expr, std::span<const std::string> names = {});
/// The same, with the atoms left to the caller, in their order.
std::string spell(const Expr& expr, const std::function<std::string(const AtomRef&)>& spell_atom);
/// By AtomKind.
inline constexpr std::array<std::string_view, 7> atom_openings{"s", "i", "v", "div(", "mod(", "min(", "max("};

int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);
constexpr int64_t floor_divide(int64_t a, int64_t positive) { return a / positive - (a % positive < 0 ? 1 : 0); }
constexpr int64_t floor_modulo(int64_t a, int64_t positive) { return a % positive + (a % positive < 0 ? positive : 0); }

}  // namespace braze::ir
