// The primitives in ONNX's operators. Wires have the `held` dtype of their values.
#pragma once
#include "exporter/builder.hpp"

namespace braze::exporter {

inline constexpr int64_t longest_sum_in_f32 = 4096;  // as Braze's own runs

/// A value that has not been broadcast yet, since ONNX's elementwise operators do that themselves.
struct Compact {
  Wire wire;
  ir::Shape shape;  // none, or the value's with 1 for some sizes
};

/// A node, and its operands.
struct Use {
  const ir::Node& node;
  std::vector<Compact> operands;
  std::vector<ir::Type> types;

  Wire whole(size_t operand) const {
    const auto& [wire, shape] = operands[operand];
    return shape == types[operand].shape ? wire : expand(wire, types[operand].shape);
  }
};

/// `dtype` is that of the result.
Wire map_elements(ir::Op op, const Wires& operands, DType dtype);
/// A function of floats for which ONNX has no operator, or runtimes no kernel.
Wire compose_function(ir::Op op, const Wires& operands);
Wire map_view(const Use& use);
/// `update`, `gather` and `scatter`.
Wire map_indexing(const Use& use);
Wire map_reduction(const Use& use);

/// Leaves the composites that runtimes have operators for with no parts, and the others with nothing but those.
ir::Graph choose_composites(const ir::Graph& graph);
Wire map_composite(const Use& use, const ir::Graph& graph);

/// The results of a graph with no writes. If it checks anything, `check_status` becomes an `i64[1]` zero that cannot be
/// computed unless all is well.
Wires map_graph(Builder& builder, const ir::Graph& graph, const Wires& parameters, std::optional<Wire>& check_status);
Wires map_control(Builder& builder, const Use& use, std::optional<Wire>& check_status);
inline void join(std::optional<Wire>& check_status, const Wire& zero) {
  check_status = check_status ? *check_status + zero : zero;
}

}  // namespace braze::exporter
