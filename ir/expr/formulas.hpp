// Expressions that are evaluated together, over and over. Each part that they share is worked out once.
#pragma once
#include "braze/detail/small_vector.hpp"
#include "ir/expr/expr.hpp"

namespace braze::ir {

class Formulas {
 public:
  using Values = detail::SmallVector<int64_t, 16>;

  /// They may hold symbols, but neither axes nor loaded values.
  explicit Formulas(std::span<const Expr> exprs);

  /// Appends what `ir::evaluate` gives for each.
  void evaluate(std::span<const int64_t> symbols, Values& values) const;

 private:
  class Writer;
  struct Step {
    enum class Kind : uint8_t { constant, symbol, add, multiply, atom } kind;
    AtomKind atom;
    int64_t left, right;  // earlier steps; or the constant, or the symbol

    auto operator<=>(const Step&) const = default;
  };

  std::vector<Step> steps_;
  std::vector<int64_t> results_;
};

}  // namespace braze::ir
