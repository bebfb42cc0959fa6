#include "ir/expr/estimate.hpp"

#include <algorithm>
#include <atomic>

#include "support/hash.hpp"

namespace braze::ir {
namespace {

// Doublings, either way. That takes the sizes of a test past most thresholds of the cost models.
constexpr int most_distortion = 10;

constinit std::atomic<uint64_t> distortion_seed = 0;

double magnitude(const Expr& expr) {
  auto total = static_cast<double>(expr.constant());
  for (const Term& term : expr.terms()) {
    auto product = static_cast<double>(term.coefficient);
    for (const AtomRef& factor : term.factors) product *= factor->magnitude;
    total += product;
  }
  // A difference of unknown sizes is not typically zero.
  return expr.is_constant() ? std::abs(total) : std::max(std::abs(total), 2.0);
}

}  // namespace

double magnitude_from_parts(const Atom& atom) {
  // Axes are taken at their first step, where blocks are whole, and so are their digits.
  const bool is_digit = atom.kind == AtomKind::floordiv || atom.kind == AtomKind::mod;
  if (is_digit && atom.left.contains(AtomKind::axis)) return 0;
  switch (atom.kind) {
    case AtomKind::axis: return 0;
    case AtomKind::floordiv: return std::max(1.0, std::floor(magnitude(atom.left) / magnitude(atom.right)));
    case AtomKind::mod: return magnitude(atom.right) / 2;
    case AtomKind::min: return std::min(magnitude(atom.left), magnitude(atom.right));
    case AtomKind::max: return std::max(magnitude(atom.left), magnitude(atom.right));
    default: return typical_size;
  }
}

Estimate estimate(const Expr& expr) {
  const uint64_t seed = distortion_seed;
  if (seed == 0) return magnitude(expr);
  const auto doublings =
      static_cast<int>(support::hash_combine(expr.hash(), seed) % (2 * most_distortion + 1)) - most_distortion;
  return std::ceil(std::ldexp(magnitude(expr) + 1, doublings));
}

void distort_estimates(uint64_t seed) { distortion_seed = seed; }
uint64_t distortion() { return distortion_seed; }

}  // namespace braze::ir
