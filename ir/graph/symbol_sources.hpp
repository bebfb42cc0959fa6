// How a call of a saved trace gives the graph's symbols their values.
#pragma once
#include "ir/graph/graph.hpp"

namespace braze::ir {

class SymbolSources {
 public:
  explicit SymbolSources(const Graph& graph);

  /// The symbols that the caller passes: each `integer`, and then the sizes that follow from nothing else.
  const std::vector<int>& passed() const { return passed_; }
  /// The value of each symbol, or 0 for one that is read. `sizes` and `strides` have a shape for each parameter, of the
  /// right rank.
  std::vector<Expr> solve(std::span<const Shape> sizes, std::span<const Shape> strides,
                          std::span<const Expr> passed_values) const;

 private:
  /// `expr` equals a size or a stride of the call, or zero.
  struct Equation {
    enum class Side : uint8_t { size, stride, zero };

    Expr expr;
    Side side = Side::zero;
    size_t parameter = 0, dim = 0;
  };

  /// `coefficient * symbol + equation.expr` is the equation's other side.
  struct Solution {
    int symbol;
    int64_t coefficient;
    Equation equation;
  };

  bool try_to_solve(const Equation& equation);

  std::vector<bool> is_known_;
  std::vector<int> passed_;
  std::vector<Solution> solutions_;  // each needs only those before it
};

}  // namespace braze::ir
