// Each array that the weights are decoded from becomes [panels, its row, the columns of a panel]. Bytes go in fours.
#include "fusion/constants/pack_codes.hpp"

#include <algorithm>

#include "fusion/constants/viewer.hpp"
#include "fusion/stages/instances.hpp"

namespace braze::fusion {
namespace {

using ir::Expr;
using ir::Op;
using ir::Value;

constexpr int code_group = ir::Tile::Codes::group;

/// The operand of what the value is a view of, if that is such a node.
Value operand_through_views(const ir::Graph& graph, Value value, Op op, size_t position = 0) {
  if (value == ir::no_value) return value;
  const ir::Node& node = graph[ir::view_chain(graph, value).back()];
  return node.op == op ? node.operands[position] : ir::no_value;
}

/// Whether it is bytes times scales, and none of those is -128, which tiles may negate.
bool is_rounded_to_bytes(const ir::Graph& graph, Value factor) {
  auto before = [&](Value value, Op op, size_t position = 0) {
    return operand_through_views(graph, value, op, position);
  };
  auto is_in_range = [&](Value bound) {
    if (bound == ir::no_value) return false;
    const ir::Node& node = graph[ir::view_chain(graph, bound).back()];
    return node.op == Op::full && is_floating_point(node.type.dtype) && std::abs(node.attributes.value.real()) <= 127;
  };
  const Value bytes = before(before(factor, Op::mul), Op::cast);
  const Value clamped = before(bytes, Op::cast);
  return is_in_range(before(clamped, Op::min)) && is_in_range(before(before(clamped, Op::min, 1), Op::max)) &&
         graph.type(bytes).dtype == i8;
}

/// Whether weights of [depth, columns] are a product whose second factor is the same through each group.
bool has_a_scale_for_each_group(const ir::Graph& graph, Value value) {
  const ir::Shape& shape = graph.type(value).shape;
  if (shape.size() != 2 || ir::mod(shape[0], code_group) != 0) return false;
  constexpr int element = 2;
  ir::Index index{Expr::axis(0, ir::floordiv(shape[0], code_group)) * code_group + Expr::axis(element, code_group),
                  Expr::axis(1, shape[1])};
  auto pass_views = [&] {
    for (; category(graph[value].op) == ir::Category::view; value = graph[value].operands[0])
      index = index_before_view(graph[value], graph.type(graph[value].operands[0]).shape, index);
  };
  pass_views();
  if (graph[value].op != Op::mul) return false;
  value = graph[value].operands[1];
  pass_views();
  return std::ranges::none_of(index, [](const Expr& each) { return each.contains(ir::AtomKind::axis, element); });
}

class CodePacker {
 public:
  CodePacker(ir::Graph& out, Constancy& constancy, int64_t width) : out_(out), constancy_(constancy), width_(width) {}

  /// The same value from packed arrays. `dim` is its columns.
  std::optional<Value> from_panels(Value value, int dim) {
    ir::Node node = out_[value];
    if (node.op == Op::full) return value;
    if (!ir::is_elementwise(node.op) && category(node.op) != ir::Category::view)
      return dim == 0 ? pack(value) : std::nullopt;
    if (++steps_ > most_steps) return std::nullopt;
    for (size_t position = 0; position < node.operands.size(); ++position) {
      const std::optional<int> before = dim_in_operand(out_, value, position, dim);
      if (before == -1) continue;
      const std::optional<Value> operand = before ? from_panels(node.operands[position], *before) : std::nullopt;
      if (!operand) return std::nullopt;
      node.operands[position] = *operand;
    }
    return out_.add(std::move(node));
  }

  std::vector<Value> packed;

 private:
  static constexpr int most_steps = 64;  // no format that tiles know has nearly so many

  std::optional<Value> pack(Value source) {
    const ir::Type type = out_.type(source);
    const Expr row = ir::product(std::span(type.shape).subspan(1));
    const int together = itemsize(type.dtype) == 1 ? 4 : 1;
    if (!constancy_.is_worth_keeping(source) || ir::mod(row, together) != 0) return std::nullopt;
    const Expr panels = ir::ceildiv(type.shape[0], width_);
    Viewer views(out_, source, "constant");
    views.pad(0, panels * width_);
    views.apply(Op::reshape, {panels, width_, ir::floordiv(row, together), together});
    views.permute({0, 2, 1, 3});
    packed.push_back(views.value);
    views.undo(out_, packed.back(), source);
    return views.value;
  }

  ir::Graph& out_;
  Constancy& constancy_;
  int64_t width_;
  int steps_ = 0;
};

}  // namespace

std::vector<Value> pack_codes(ir::Graph& out, ir::Node& contraction, Constancy& constancy, const Cores& cores) {
  Value& weights = contraction.operands[1];
  if (contraction.type.dtype != f32 || contraction.attributes.summed != 1 ||
      !is_rounded_to_bytes(out, contraction.operands[0]) || !has_a_scale_for_each_group(out, weights))
    return {};
  CodePacker packer(out, constancy, cores.panel_bytes() / 4);
  const std::optional<Value> from_panels = packer.from_panels(weights, 1);
  if (!from_panels) return {};
  weights = *from_panels;
  return std::move(packer.packed);
}

}  // namespace braze::fusion
