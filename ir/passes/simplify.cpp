#include <algorithm>
#include <array>

#include "ir/graph/verify.hpp"
#include "ir/passes/passes.hpp"
#include "ir/passes/rewrite.hpp"

namespace braze::ir {

Graph simplify(const Graph& graph) {
  struct Step {
    std::string_view name;
    Pass pass;
    bool is_for_regions = false;
  };
  constexpr std::array steps{
      Step{"write_carries_in_place", write_carries_in_place, true},
      Step{"expand_thin_attention", expand_thin_attention},
      Step{"densify_scatters", densify_scatters},
      Step{"fold_constants", fold_constants},
      Step{"eliminate_common_subexpressions", eliminate_common_subexpressions},
      Step{"remove_proven_checks", remove_proven_checks},
      Step{"remove_dead_code", remove_dead_code},
      Step{"hoist_invariants", hoist_invariants, true},
      Step{"remove_dead_code", remove_dead_code, true},
      Step{"consume_early", consume_early, true},
  };
  Graph current = graph;
  const bool has_regions = std::ranges::any_of(graph.nodes, [](const Node& node) { return !node.regions.empty(); });
  for (const auto& [name, pass, is_for_regions] : steps) {
    if (is_for_regions && !has_regions) continue;
    current = pass(current);
    verify(current, name);
    verify_interface(current, graph, name);
  }
  return current;
}

}  // namespace braze::ir
