#include "fusion/stages/matrices.hpp"

#include "fusion/stages/instances.hpp"
#include "ir/expr/bounds.hpp"

namespace braze::fusion {
namespace {

using ir::Expr;
using ir::Value;

/// The one stride that walks these dimensions in row-major order, if there is one.
std::optional<Expr> joint_stride(const Expr& offset, const ir::Shape& shape, int begin, int end) {
  std::optional<Expr> innermost;
  Expr inner_size = 1;
  for (int d = end; d-- > begin;) {
    if (shape[d] == 1) continue;
    const std::optional<Expr> stride = ir::stride_along(offset, d);
    if (!stride || stride->varies() || (innermost && *stride != *innermost * inner_size)) return std::nullopt;
    if (!innermost) innermost = stride;
    inner_size *= shape[d];
  }
  return innermost.value_or(1);
}

/// The dimensions before `rows` are the batch, and those from `columns` on are the columns.
struct Split {
  int rows, columns;
};

ir::Shape sizes_of(std::span<const Expr> shape, Split split) {
  return {ir::product(shape.first(split.rows)), ir::product(shape.first(split.columns).subspan(split.rows)),
          ir::product(shape.subspan(split.columns))};
}

std::optional<ir::View> as_matrices(Expr offset, const ir::Shape& shape, Split split) {
  const auto rank = static_cast<int>(shape.size());
  const auto batch = joint_stride(offset, shape, 0, split.rows);
  const auto row = joint_stride(offset, shape, split.rows, split.columns);
  const auto column = joint_stride(offset, shape, split.columns, rank);
  if (!batch || !row || !column) return std::nullopt;
  // Rows that overlap, as windows do, are no matrix to a library.
  const ir::Shape sizes = sizes_of(shape, split);
  const Expr &rows = sizes[1], &columns = sizes[2];
  auto lies_along = [](const Expr& stride, const Expr& length, const Expr& other_stride) {
    return stride == 1 && !ir::provably_at_most(other_stride + 1, length);
  };
  if (rows != 1 && columns != 1 && !lies_along(*column, columns, *row) && !lies_along(*row, rows, *column))
    return std::nullopt;
  for (int d = 0; d < rank; ++d) offset = ir::substitute_axis(offset, d, 0);
  return ir::View{-1, offset, sizes, {sizes[0] != 1 ? *batch : 0, *row, *column}};
}

/// The earliest value of this dtype on the way to `factor` whose memory shows it as matrices.
std::optional<Factor> find_factor(const ir::Graph& graph, Value factor, Split split, DType dtype) {
  const ir::Shape& shape = graph.type(factor).shape;
  std::optional<Factor> found;
  for (const auto& [value, index] : trace_views(graph, factor, axes_over(shape))) {
    const ir::Node& node = graph[value];
    const std::vector<Expr> strides = node.op == ir::Op::parameter
                                          ? graph.parameters[graph.parameter_position(value)].strides
                                          : ir::contiguous_strides(node.type.shape);
    if (const auto matrices = as_matrices(ir::offset_of(index, strides), shape, split);
        matrices && node.type.dtype == dtype)
      found = {value, *matrices};
  }
  return found;
}

/// Of a value that is stored as it is.
Factor stored_whole(const ir::Graph& graph, Value factor, Split split) {
  const ir::Shape sizes = sizes_of(graph.type(factor).shape, split);
  return {factor, {-1, 0, sizes, {sizes[1] * sizes[2], sizes[2], 1}}, true};
}

}  // namespace

Sides sides_of(const ir::Graph& graph, const ir::Node& contraction) {
  const std::span<const Expr> left = graph.type(contraction.operands[0]).shape;
  const auto [batch, summed] = ir::batch_and_summed(contraction);
  const size_t first_column = left.size() - summed;
  return {ir::product(left.subspan(batch, first_column - batch)),
          ir::product(std::span(contraction.type.shape).subspan(first_column)), ir::product(left.last(summed))};
}

std::vector<Shown> trace_views(const ir::Graph& graph, Value value, ir::Index index) {
  for (std::vector<Shown> way;; value = graph[value].operands[0]) {
    way.push_back({value, index});
    if (const ir::Node& node = graph[value]; category(node.op) == ir::Category::view) {
      index = index_before_view(node, graph.type(node.operands[0]).shape, index);
    } else if (!ir::is_widening(graph, value)) {
      return way;
    }
  }
}

ir::Index axes_over(std::span<const Expr> shape, int first) {
  ir::Index index;
  for (const Expr& size : shape) index.push_back(Expr::axis(first++, size));
  return index;
}

std::optional<Factor> find_dense(const ir::Graph& graph, const Shown& shown, const ir::Index& order,
                                 const ir::Shape& sizes, DType dtype) {
  const std::vector<Expr> strides = ir::contiguous_strides(sizes);
  std::optional<Factor> found;
  for (const auto& [value, index] : trace_views(graph, shown.value, shown.index)) {
    const ir::Type& type = graph.type(value);
    if (type.dtype == dtype && type.elements() == ir::product(sizes) &&
        ir::offset_of(index, ir::contiguous_strides(type.shape)) == ir::offset_of(order, strides))
      found = {value, {-1, 0, sizes, strides}, true};
  }
  return found;
}

std::array<Factor, 2> find_factors(const ir::Graph& graph, const ir::Node& contraction) {
  const Value left = contraction.operands[0];
  const Value right = contraction.operands[1];
  const auto [batch, summed] = ir::batch_and_summed(contraction);
  const Split left_split{batch, graph.type(left).rank() - summed};
  const Split right_split{batch, batch + summed};
  for (const DType half : {f16, bf16}) {
    const std::optional<Factor> first = find_factor(graph, left, left_split, half);
    const std::optional<Factor> second = find_factor(graph, right, right_split, half);
    if (first && second && contraction.type.dtype == f32) return {*first, *second};
  }
  auto find = [&](Value factor, Split split) {
    return find_factor(graph, factor, split, contraction.type.dtype).value_or(stored_whole(graph, factor, split));
  };
  return {find(left, left_split), find(right, right_split)};
}

}  // namespace braze::fusion
