// Working with the regions of a trace.
#pragma once
#include "frontend/tracing/own_derivative.hpp"

namespace braze::frontend {

using Flags = std::vector<bool>;

/// A region, and the values for its last parameters.
struct Closure {
  ir::Region region;
  Values captures;
};

/// These keep what is undefined so.
Values values_of(const Tensors& tensors);
Tensors tensors_of(std::span<const ir::Value> values);
/// Whether its storage has been written to.
bool is_written(const Tensor& x);
ir::Type type_of(const Tensor& x);
Tensor zeros_of(const ir::Type& type);

template <class T>
std::vector<T> joined(std::vector<T> first, const std::same_as<std::vector<T>> auto&... others) {
  (first.insert(first.end(), others.begin(), others.end()), ...);
  return first;
}
/// The items [first, end), or all from `first`.
template <class T>
std::vector<T> items(const std::vector<T>& list, size_t first, size_t end = SIZE_MAX) {
  return {list.begin() + static_cast<ptrdiff_t>(first),
          list.begin() + static_cast<ptrdiff_t>(std::min(end, list.size()))};
}
Tensors only_defined(const Tensors& tensors);

/// Makes a region, with what the tape is to know of its nodes.
ir::Region keep_region(ir::Graph graph, DerivativeNotes notes);
/// Adds the region's nodes to the trace, with their notes. Returns the value of each.
Values add_nodes_of(const ir::Region& region, const Values& arguments);
/// The same, from tensors to results.
Tensors replay(const ir::Region& region, const Tensors& arguments);

/// Adds a control node, and returns its results.
Tensors add_control(ir::Node node);
Tensors results_of(ir::Value control, size_t first = 0);

/// A derivative passes through floating-point values alone, and not through `detach`.
enum class Dependence : uint8_t { of_value, of_derivative };

struct Dependents {
  Flags parameters, results;  // of a control node's regions
};
/// What depends on the flagged operands. A carry counts if it does in any step.
Dependents find_dependents(const ir::Node& control, const Flags& operands, Dependence kind);
/// The same for each node of a region.
Flags find_dependents(const ir::Region& region, const Flags& parameters, Dependence kind);

}  // namespace braze::frontend
