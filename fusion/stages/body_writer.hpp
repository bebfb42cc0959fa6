#pragma once
#include "fusion/stages/instances.hpp"

namespace braze::fusion {

/// Writes instances out as the statements of their stages.
class BodyWriter {
 public:
  BodyWriter(const ir::Graph& graph, const Instances& instances)
      : graph_(graph), instances_(instances), values_(instances.size(), ir::no_value) {}

  /// Writes the body and sets the stage's value. `roots` are the instances that its node takes.
  void write_stage(Stage& stage, const std::vector<int>& roots);

 private:
  /// Appends the instance and whatever it needs, and returns its value.
  ir::Value write(int root, Stage& stage);
  /// Whether they all hold; no_value if there are none.
  ir::Value write(const std::vector<Condition>& conditions, Stage& stage);
  ir::Value write_one(const Instance& instance, Stage& stage);
  void write_check(Stage& stage, int root);
  /// Names loaded values as the statements do.
  ir::Expr resolve(const ir::Expr& expr) const;

  const ir::Graph& graph_;
  const Instances& instances_;
  std::vector<ir::Value> values_;
};

/// The body of a scatter whose two reads are its source and its index.
void write_deferred_scatter(Stage& stage, const ir::Node& scatter, DType index_dtype);

}  // namespace braze::fusion
