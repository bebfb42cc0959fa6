#pragma once
#include "ir/graph/graph.hpp"

namespace braze::fusion {

/// Adds views to a graph, and can undo them.
class Viewer {
 public:
  Viewer(ir::Graph& out, ir::Value start, std::string origin) : value(start), out_(out), origin_(std::move(origin)) {}

  const ir::Shape& shape() const { return out_.type(value).shape; }

  void apply(ir::Op op, ir::Shape shape, ir::Attributes attributes = {});
  void permute(const std::vector<int>& dims);
  void pad(int dim, const ir::Expr& length);
  /// Takes back the steps from `first` to `last` in that graph, if it can.
  bool undo(const ir::Graph& graph, ir::Value last, ir::Value first);

  ir::Value value;

 private:
  ir::Graph& out_;
  std::string origin_;
};

}  // namespace braze::fusion
