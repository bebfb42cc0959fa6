#pragma once
#include "ir/graph/graph.hpp"

namespace braze::exporter {

struct PureGraph {
  ir::Graph graph;
  std::vector<int> written;  // the positions of the parameters whose new values are its last results
};

/// ONNX changes no tensor, so each write becomes a new value of its whole parameter.
PureGraph return_writes(const ir::Graph& graph);

}  // namespace braze::exporter
