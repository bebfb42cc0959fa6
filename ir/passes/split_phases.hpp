#pragma once
#include "ir/plan/phase.hpp"

namespace braze::ir {

struct PhaseGraph {
  Phase phase;
  Graph graph;  // has no `read_size`
};

bool reads_sizes(const Graph& graph);
/// Each size is read as early as it can be, and all other work is done as late. The last phase makes all writes.
std::vector<PhaseGraph> split_phases(const Graph& graph);

}  // namespace braze::ir
