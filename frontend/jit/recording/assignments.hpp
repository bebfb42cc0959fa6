// What a saved function assigns to its reference parameters. The graph has those tensors as results, and the comment
// after it says where each goes, as in `# assigns: parameter0=result1`.
#pragma once
#include "braze/saved_trace.hpp"
#include "ir/graph/graph.hpp"

namespace braze::frontend {

struct Assignments {
  struct Assignment {
    bool was_undefined;
    size_t tensor;  // its place among the arguments' defined tensors, or among their undefined ones
    size_t result;
  };

  std::vector<Assignment> tensors;
  bool changes_more = false;  // a size, a plain value or a length, which a graph cannot say
};

std::string to_comment(const Assignments& assignments);
/// Nothing if the trace has no such comment.
std::optional<Assignments> read_assignments(std::string_view trace, const ir::Graph& graph);

/// For each result of the graph, the caller's variable that it goes to, or null if it is returned. `is_written` tells
/// whether the graph writes to the elements of that defined tensor of the arguments.
std::vector<Tensor*> place_results(const std::optional<Assignments>& assignments, const ir::Graph& graph,
                                   const detail::LoadedCall& call, const std::function<bool(size_t)>& is_written);

}  // namespace braze::frontend
