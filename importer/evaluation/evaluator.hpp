// Runs a model's nodes as Braze's operators: into the open trace, or outside one at once.
#pragma once
#include "importer/evaluation/value.hpp"

namespace braze::importer {

class Evaluator {
 public:
  explicit Evaluator(const Model& model);

  Device device() const { return model_.device; }
  SeenSizes& seen() const { return *model_.seen; }
  Value& operator[](int value) { return values_[value]; }
  /// An input that does not exist keeps its default.
  Values run(const Graph& graph, const Values& inputs);
  /// Before a trace enters a graph as the body of a branch or a loop, where an outer tensor is opaque.
  void keep_sizes_known(const Graph& graph);

 private:
  void run(const Node& node);

  const Model& model_;
  Values values_;
};

}  // namespace braze::importer
