// The classes of sizes that a plan can be tuned to.
#pragma once
#include <map>

#include "ir/graph/graph.hpp"

namespace braze::driver {

struct Assumption {
  int64_t size = 0;  // 0 and not exact assumes nothing
  bool is_exact = false;

  auto operator<=>(const Assumption&) const = default;
};
using Assumptions = std::vector<Assumption>;  // for each symbol

class SizeClasses {
 public:
  /// `usual` has values that some symbols are likely to keep.
  SizeClasses(const ir::Graph& graph, std::map<int, int64_t> usual);

  /// A size of each class.
  static constexpr std::array<int64_t, 6> samples{1, 3, 10, 48, 1024, int64_t{1} << 18};

  /// Nothing for a small call, or where the general plan and the usual one assume as much.
  std::optional<Assumptions> assume(std::span<const int64_t> symbols) const;
  /// Nothing if no symbol has a usual value.
  std::optional<Assumptions> usual() const;
  bool are_usual(std::span<const int64_t> symbols) const;
  /// The calls that a plan for the assumptions serves. `is_large` unless they are the usual ones.
  std::vector<ir::Guard> guards_of(const Assumptions& assumptions, bool is_large) const;

 private:
  std::vector<bool> is_tuned_;  // for each symbol
  std::map<int, int64_t> usual_;
  std::map<int, ir::Expr> row_lengths_;  // the symbols that are the last of several sizes, and those tensors' elements
  ir::Expr elements_;                    // a measure of the work; constant if there is nothing to tune
};

ir::Graph with_assumptions(ir::Graph graph, const Assumptions& assumptions);

}  // namespace braze::driver
