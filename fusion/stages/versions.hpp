// The graph is functional: an update, a scatter or a step of a loop makes a new version of its operand. If nothing
// needs the old one afterwards, both get the same array, and only what changes is stored.
#pragma once
#include <map>

#include "ir/graph/graph.hpp"

namespace braze::fusion {

class Versions {
 public:
  explicit Versions(const ir::Graph& graph);

  /// Whether so many updates and scatters lead to the value that a copy for each would take the square of the time.
  bool ends_long_chain(ir::Value value) const;
  int chain_length(ir::Value value) const { return chain_lengths_[value]; }

  /// Says whether `user` may overwrite its operand, and if so takes it that it will.
  bool overwrite(ir::Value operand, ir::Value user, bool is_in_long_chain);

  /// The first node that overwrites what this one reads. A stage from there on cannot compute it.
  ir::Value deadline_of(ir::Value value) const;

  /// The parameters that loops and custom operators can update where they are, by the result that is written back.
  std::map<ir::Value, ir::Value> find_carried_parameters() const;

 private:
  const ir::Graph& graph_;
  std::vector<int> uses_, chain_lengths_;
  std::vector<ir::Value> bases_;      // what each value shows all of: itself, unless it is such a view
  std::vector<ir::Value> last_uses_;  // of each base, through any of its views
  std::vector<ir::Value> deadlines_;  // of each base
};

}  // namespace braze::fusion
