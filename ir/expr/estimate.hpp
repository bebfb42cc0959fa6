// Typical magnitudes, for cost models. An estimate chooses between programs that are all right, and never decides
// whether one is: that takes an Expr, and a proof from bounds.hpp.
#pragma once
#include <cmath>

#include "ir/expr/expr.hpp"

namespace braze::ir {

/// What a size is taken for when nothing is known of it: large enough to fill vectors and threads, and small enough
/// that a row of it fits in cache.
inline constexpr int64_t typical_size = 1024;

/// How two estimates compare. It is no `bool`, so it cannot pass for a fact.
class Guess {
 public:
  explicit Guess(bool holds) : holds_(holds) {}

  /// The program must be right whatever this answers.
  friend bool seems(Guess guess) { return guess.holds_; }

 private:
  bool holds_;
};

/// It equals nothing, and converts to no number and no Expr. The two ways out are `seems` and `clamped`.
class Estimate {
 public:
  constexpr Estimate(double value = 0) : value_(value) {}

  /// A parameter of a schedule. The program must be right for every value in [low, high].
  int64_t clamped(int64_t low, int64_t high) const {
    if (!(value_ > static_cast<double>(low))) return low;
    return value_ < static_cast<double>(high) ? static_cast<int64_t>(value_) : high;
  }

  friend Estimate operator+(Estimate a, Estimate b) { return a.value_ + b.value_; }
  friend Estimate operator*(Estimate a, Estimate b) { return a.value_ * b.value_; }
  friend Estimate operator/(Estimate a, Estimate b) { return a.value_ / b.value_; }
  friend Estimate operator%(Estimate a, Estimate b) { return std::fmod(a.value_, b.value_); }
  Estimate& operator+=(Estimate other) { return *this = *this + other; }
  Estimate& operator*=(Estimate other) { return *this = *this * other; }
  Estimate& operator/=(Estimate other) { return *this = *this / other; }
  friend Estimate ceil(Estimate a) { return std::ceil(a.value_); }
  friend Estimate min(Estimate a, Estimate b) { return b.value_ < a.value_ ? b : a; }
  friend Estimate max(Estimate a, Estimate b) { return a.value_ < b.value_ ? b : a; }

  friend Guess operator<(Estimate a, Estimate b) { return Guess(a.value_ < b.value_); }
  friend Guess operator<=(Estimate a, Estimate b) { return Guess(a.value_ <= b.value_); }
  friend Guess operator>(Estimate a, Estimate b) { return b < a; }
  friend Guess operator>=(Estimate a, Estimate b) { return b <= a; }
  friend bool operator==(Estimate a, Estimate b) = delete;

 private:
  double value_;
};

/// Without its sign.
Estimate estimate(const Expr& expr);

/// For tests of the rule above. Unless the seed is 0, each estimate of the process is then off by a factor that follows
/// from the seed and the expression.
void distort_estimates(uint64_t seed);
uint64_t distortion();

/// For an atom to keep when it is made.
double magnitude_from_parts(const Atom& atom);

}  // namespace braze::ir
