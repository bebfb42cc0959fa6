#pragma once
#include <map>
#include <set>

#include "frontend/tensor_impl.hpp"

namespace braze::frontend {

/// Decides which sizes of a function's arguments are symbolic, from its `dynamic` option and the sizes it has seen.
class SizeHistory {
 public:
  explicit SizeHistory(std::optional<bool> dynamic) : dynamic_(dynamic) {}

  /// Notes the sizes of the tensor argument at this position, and returns a flag for each.
  std::vector<bool> symbolic_dims(int argument, const Sizes& sizes) {
    std::vector<bool> symbolic;
    for (size_t d = 0; d < sizes.size(); ++d) {
      std::set<int64_t>& seen = seen_[{argument, sizes.size(), d}];
      if (seen.size() <= most_exact_sizes) seen.insert(sizes[d]);
      symbolic.push_back(dynamic_.value_or(seen.size() > most_exact_sizes));
    }
    return symbolic;
  }

 private:
  // Two sizes are common and worth exact code: a batch, and the last short one. A third means that there will be more.
  static constexpr size_t most_exact_sizes = 2;

  std::optional<bool> dynamic_;
  std::map<std::tuple<int, size_t, size_t>, std::set<int64_t>> seen_;  // by argument, rank and dimension
};

}  // namespace braze::frontend
