#include "fusion/stages/attention_stage.hpp"

#include <algorithm>

#include "ir/graph/masking.hpp"

namespace braze::fusion {
namespace {

using ir::Expr;

// As the storage policy's limit, but a chain of views must not make a quadratic array.
constexpr int64_t most_complex_tiled_index = 1024;

Expr add_axis(Stage& stage, const Expr& extent, int dim) {
  stage.axes.push_back({extent, dim});
  return Expr::axis(static_cast<int>(stage.axes.size()) - 1, extent);
}

ir::Index with_last(ir::Index index, const Expr& row, const Expr& column) {
  index[index.size() - 2] = row;
  index.back() = column;
  return index;
}

bool moves_along(std::span<const Expr> index, int axis) {
  return std::ranges::any_of(index, [&](const Expr& each) { return each.contains(ir::AtomKind::axis, axis); });
}

/// Whether an element of `scores` is at the stage's own row and column, in either order.
bool is_a_tile(const Instance& instance, const Stage& stage) {
  const Expr row = Expr::axis(stage.as<Attention>().row_axis, stage.axes[stage.as<Attention>().row_axis].extent);
  const Expr column =
      Expr::axis(stage.as<Attention>().column_axis, stage.axes[stage.as<Attention>().column_axis].extent);
  const auto batch = std::span(instance.index).first(instance.index.size() - 2);
  return instance.conditions.empty() && !moves_along(batch, stage.as<Attention>().row_axis) &&
         !moves_along(batch, stage.as<Attention>().column_axis) &&
         (instance.index == with_last(instance.index, row, column) ||
          instance.index == with_last(instance.index, column, row));
}

}  // namespace

std::vector<int> start_attention_stage(const ir::Graph& graph, Instances& instances, int id, Stage& stage) {
  const ir::Node& node = graph[stage.node];
  const int rank = node.type.rank();
  const ir::Shape& values = graph.type(node.operands[1]).shape;
  for (int d = 0; d < rank - 2; ++d)
    stage.destination.push_back(node.type.shape[d] == 1 ? 0 : add_axis(stage, node.type.shape[d], d));
  const auto row_axis = static_cast<int>(stage.axes.size());
  stage.kind = Attention{.row_axis = row_axis,
                         .feature_axis = row_axis + 1,
                         .column_axis = row_axis + 2,
                         .triangle = node.attributes.triangle,
                         .block = node.attributes.block,
                         .may_mask = ir::may_mask(graph, node),
                         .has_statistics = node.type.shape.back() != values.back()};
  stage.destination.push_back(add_axis(stage, node.type.shape[rank - 2], rank - 2));
  stage.destination.push_back(add_axis(stage, values.back(), rank - 1));
  const Expr column = add_axis(stage, values[rank - 2], -1);

  const ir::Index pair = with_last(stage.destination, stage.destination[rank - 2], column);
  std::vector roots{instances.request(node.operands[0], id, pair),
                    instances.request(node.operands[1], id, with_last(pair, column, stage.destination.back()))};
  for (const ir::Value further : std::span(node.operands).subspan(2))
    roots.push_back(instances.request(further, id, pair));
  return roots;
}

bool belongs_in_tiles(const ir::Node& node, const Instance& instance, const Stage& stage) {
  if (!stage.is<Attention>() || stage.cost > largest_kernel_cost || instance.complexity() > most_complex_tiled_index)
    return false;
  if (!moves_along(instance.index, stage.as<Attention>().row_axis) ||
      !moves_along(instance.index, stage.as<Attention>().column_axis))
    return false;
  if (node.op == ir::Op::scores) return is_a_tile(instance, stage);
  return node.op != ir::Op::parameter && node.op != ir::Op::result && category(node.op) != ir::Category::reduction;
}

bool is_gathered_by_tiles(const ir::Node& node, const Instance& instance, const Stage& stage) {
  return stage.is<Attention>() && node.op == ir::Op::slice && node.type.shape.back() == 1 &&
         moves_along(instance.index, stage.as<Attention>().row_axis);
}

void expand_score(const ir::Graph& graph, Instances& instances, int instance, Stage& stage) {
  Instance& self = instances[instance];
  const ir::Node& node = graph[self.node];
  const ir::Index& index = self.index;
  self.depth_axis = static_cast<int>(stage.axes.size());
  const Expr depth = add_axis(stage, graph.type(node.operands[0]).shape.back(), -1);
  self.operands = {instances.request(node.operands[0], self.stage, with_last(index, index[index.size() - 2], depth)),
                   instances.request(node.operands[1], self.stage, with_last(index, depth, index.back()))};
  // The factor that moves along the stage's rows comes first.
  if (index.back().contains(ir::AtomKind::axis, stage.as<Attention>().row_axis))
    std::swap(self.operands[0], self.operands[1]);
}

}  // namespace braze::fusion
