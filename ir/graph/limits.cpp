#include "ir/graph/limits.hpp"

#include "support/diagnostics.hpp"

namespace braze::ir {

void require_rank(size_t rank) {
  if (rank > most_dims)
    support::fail("a tensor may have at most {} dimensions, and this one would have {}", most_dims, rank);
}

void require_node_count(int64_t count) {
  if (count <= most_nodes) return;
  support::fail(
      "a graph may have at most {} nodes. A C++ loop is traced once for each step: write it with `scan` or "
      "`while_loop`, or split the function.",
      most_nodes);
}

void require_region_depth(int64_t depth) {
  if (depth > deepest_regions)
    support::fail("branches, loops and regions may be nested at most {} deep", deepest_regions);
}

SizeLimiter::Extent SizeLimiter::measure(const Graph& graph) {
  Extent extent{graph.size()};
  for (const Node& node : graph.nodes) {
    for (const Region& region : node.regions) {
      const Extent inner = measure(region);
      extent = {extent.nodes + inner.nodes, std::max(extent.depth, inner.depth + 1)};
    }
  }
  require_node_count(extent.nodes);
  require_region_depth(extent.depth);
  return extent;
}

SizeLimiter::Extent SizeLimiter::measure(const Region& region) {
  const auto found = known_.find(region);
  return found != known_.end() ? found->second : known_[region] = measure(*region);
}

}  // namespace braze::ir
