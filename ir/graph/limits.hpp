// How large a graph may be. Past these, memory or the stack would give out, so Braze refuses first.
#pragma once
#include "ir/graph/graph.hpp"

namespace braze::ir {

/// As in NumPy. A set of dimensions is one word.
inline constexpr size_t most_dims = 64;
/// This many take minutes and some gigabytes to compile. A region counts once for each use.
inline constexpr int64_t most_nodes = 2'000'000;
/// Passes recurse on regions. Programs nest a few deep.
inline constexpr int deepest_regions = 64;
/// The text of a node takes about a hundred bytes.
inline constexpr size_t longest_text = size_t{256} << 20;

void require_rank(size_t rank);
void require_node_count(int64_t count);
void require_region_depth(int64_t depth);

/// Holds graphs to the limits, in time that does not grow with how often their regions are shared.
class SizeLimiter {
 public:
  void admit(const Graph& graph) { measure(graph); }
  /// Each region must be admitted before any that uses it, if they may be nested without bound.
  void admit(const Region& region) { measure(region); }

 private:
  struct Extent {
    int64_t nodes = 0;
    int depth = 0;
  };

  Extent measure(const Graph& graph);
  Extent measure(const Region& region);

  std::map<Region, Extent> known_;
};

}  // namespace braze::ir
