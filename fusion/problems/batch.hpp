// Which element of which problem a node reads.
#pragma once
#include "fusion/stages/instances.hpp"

namespace braze::fusion {

/// Of a type, the sizes that are too long to write out, or symbolic.
ir::Shape batch_of(const ir::Type& type);
/// How many elements each problem has. It saturates.
int64_t elements_each(const ir::Type& type);

/// A value fits if it has these long sizes, in this order. One with none is *uniform*: the same for all problems.
struct Batch {
  explicit Batch(ir::Shape long_sizes);

  bool fits(const ir::Type& type) const;
  /// Of the problem's own element number `element`.
  ir::Index index_of(const ir::Type& type, const ir::Expr& element) const;
  /// The other way. Nothing if the element is another problem's.
  std::optional<ir::Expr> element_at(const ir::Type& type, const ir::Index& index) const;

  ir::Shape sizes;
  ir::Index problem;  // an axis for each size
};

/// An element of what a chain of views shows.
struct Viewed {
  ir::Value base;
  ir::Index index;
};
Viewed behind_views(const ir::Graph& graph, ir::Value value, ir::Index index);

/// The positions in its operands that one element of a node may depend on, beside its own.
ir::Shape inner_shape(const ir::Graph& graph, const ir::Node& node);
ir::Index index_in_operand(const ir::Graph& graph, const ir::Node& node, size_t operand, ir::Index index,
                           const ir::Index& inner);

/// A `while` as `vmap` makes it: it goes on while any problem does, and its steps change nothing for the others. So
/// each problem can stop on its own.
struct OwnCondition {
  int flags;      // the carry that says which go on
  int mask = -1;  // an operand that must hold too
};
std::optional<OwnCondition> find_own_condition(const ir::Graph& graph, const ir::Node& loop, const Batch& batch);

}  // namespace braze::fusion
