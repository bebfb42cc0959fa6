// Which values of a graph are the same in every call.
#pragma once
#include "ir/expr/estimate.hpp"
#include "ir/graph/graph.hpp"

namespace braze::fusion {

class Constancy {
 public:
  /// The graph may grow between questions.
  explicit Constancy(const ir::Graph& graph) : graph_(graph) {}

  /// Whether it is computed from constant parameters, and from nothing that varies.
  bool is_constant(ir::Value value) { return facts(value).is_fixed && facts(value).reads_parameter; }
  /// A constant that is much larger than its sources, as a dequantized weight is, is cheaper to compute than to read.
  bool is_worth_keeping(ir::Value value);
  /// What is computed from it is left to each call. No later value may have been asked about.
  void stop_at(ir::Value value) {
    facts(value);
    facts_[value] = {};
  }

 private:
  struct Facts {
    bool is_fixed = false, reads_parameter = false;
    ir::Estimate stored = 0;  // the bytes of the largest array, or concatenation of arrays, that it is computed from
  };

  Facts facts(ir::Value value);
  Facts examine(const ir::Node& node) const;

  const ir::Graph& graph_;
  std::vector<Facts> facts_;
};

}  // namespace braze::fusion
