// The factors of a contraction as batches of strided matrices, which is what the matmul routine takes.
#pragma once
#include "ir/plan/plan.hpp"

namespace braze::fusion {

/// `view` has three dimensions, and shows a factor within the memory of `stored`. Its array is left to the caller.
struct Factor {
  ir::Value stored = ir::no_value;
  ir::View view;
  bool needs_contiguous = false;  // which a parameter may not be
};

struct Sides {
  ir::Expr rows, columns, depth;
};

Sides sides_of(const ir::Graph& graph, const ir::Node& contraction);

struct Shown {
  ir::Value value;
  ir::Index index;
};

/// The element, and then the same one in each value that this is a view or a widening of.
std::vector<Shown> trace_views(const ir::Graph& graph, ir::Value value, ir::Index index);
/// An axis for each size, with ids from `first` on.
ir::Index axes_over(std::span<const ir::Expr> shape, int first = 0);
/// The earliest value of this dtype on the way to `shown` that holds just the elements of `order`, in row-major order.
/// `order` is made of the axes of the index.
std::optional<Factor> find_dense(const ir::Graph& graph, const Shown& shown, const ir::Index& order,
                                 const ir::Shape& sizes, DType dtype);

/// Looks through views, and through widening from a 16-bit float that both factors share, as far as strides can follow.
std::array<Factor, 2> find_factors(const ir::Graph& graph, const ir::Node& contraction);

}  // namespace braze::fusion
