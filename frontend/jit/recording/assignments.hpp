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
std::optional<Assignments> read_assignments(std::string_view trace, size_t result_count);

/// Where the results of a saved function go in one call.
class ResultPlaces {
 public:
  /// `is_written` tells whether the function writes to the elements of that defined tensor of the arguments. Throws if
  /// the call's signature does not fit.
  ResultPlaces(const std::string& name, const std::optional<Assignments>& assignments,
               std::span<const ir::Type> results, const detail::LoadedCall& call,
               const std::function<bool(size_t)>& is_written);

  /// Assigns those that the function did, and returns the others.
  std::vector<Tensor> deliver(const std::vector<Tensor>& results) const;

 private:
  std::vector<Tensor*> variables_;  // for each result; null if it is only returned
  bool returns_all_;
};

}  // namespace braze::frontend
