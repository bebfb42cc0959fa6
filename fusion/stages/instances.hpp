// An instance is one node as one stage needs it: at an index, and perhaps only under some conditions.
#pragma once
#include <deque>
#include <unordered_map>

#include "fusion/stages/stage.hpp"

namespace braze::fusion {

/// 0 <= index < extent
struct Condition {
  ir::Expr index, extent;

  bool operator==(const Condition&) const = default;
};

/// In `index` and the conditions, a loaded value is named by the instance that computes it.
struct Instance {
  ir::Value node = ir::no_value;
  int stage = 0;
  ir::Index index{};
  std::vector<Condition> conditions{};  // its value matters, and its index is in range, only where these hold

  int array = -1;                     // set if it is loaded
  std::vector<int> operands{};        // or else, the instances that it is computed from
  std::vector<Condition> selector{};  // of a gather or an update: where its last operand is the one taken
  int depth_axis = -1;                // of a score that its stage computes in tiles

  int64_t complexity() const;
};

/// The index in its operand, of shape `source`, of the element that a view shows at `index`.
ir::Index index_before_view(const ir::Node& view, const ir::Shape& source, const ir::Index& index);

/// The dimension of an operand that is `dim` of the value, element for element: -1 if the operand is the same all along
/// it, and nothing if neither holds.
std::optional<int> dim_in_operand(const ir::Graph& graph, ir::Value value, size_t operand, int dim);

class Instances {
 public:
  explicit Instances(const ir::Graph& graph) : graph_(graph), by_node_(graph.nodes.size()) {}

  /// Finds or makes the instance.
  int request(ir::Value node, int stage, ir::Index index, std::vector<Condition> conditions = {});
  /// Requests its operands, which is where views become index arithmetic.
  void expand(int instance);

  Instance& operator[](int instance) { return instances_[instance]; }
  const Instance& operator[](int instance) const { return instances_[instance]; }
  const std::vector<int>& of(ir::Value node) const { return by_node_[node]; }
  size_t size() const { return instances_.size(); }

 private:
  const ir::Graph& graph_;
  std::deque<Instance> instances_;
  std::vector<std::vector<int>> by_node_;
  std::unordered_multimap<size_t, int> by_hash_;
};

}  // namespace braze::fusion
