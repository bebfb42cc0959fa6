// Weights with many outputs become [batch, panels, depth, the columns of a panel], which a tile reads in order. For the
// processor's bf16 products, each of those elements is a pair along the depth. The weights of a depthwise convolution,
// with one output for each group, become [depth, groups].
#include "fusion/constants/packing.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "fusion/constants/narrowing.hpp"
#include "fusion/constants/pack_codes.hpp"
#include "fusion/constants/viewer.hpp"
#include "fusion/stages/matrices.hpp"

namespace braze::fusion {
namespace {

using ir::Expr;
using ir::Op;
using ir::Value;

// Fewer would leave lanes idle that a sum along the depth keeps busy.
constexpr int64_t fewest_packed_columns = 8;

std::vector<int> dims_from(int first, int count) {
  std::vector<int> dims(count);
  std::iota(dims.begin(), dims.end(), first);
  return dims;
}

/// The dimensions of one factor.
struct Roles {
  std::vector<int> batch, summed, free;

  Roles(const ir::Graph& graph, const ir::Node& contraction, size_t side) {
    const auto [batch_count, summed_count] = ir::batch_and_summed(contraction);
    const int free_count = graph.type(contraction.operands[side]).rank() - batch_count - summed_count;
    batch = dims_from(0, batch_count);
    summed = dims_from(batch_count + (side == 0 ? free_count : 0), summed_count);
    free = dims_from(batch_count + (side == 0 ? 0 : summed_count), free_count);
  }
};

/// How the other factor is best walked.
struct Walk {
  std::vector<int> order;  // of the summed dimensions, by their positions among those
  bool has_taps = false;   // some are those of a window
};

/// A parameter is walked in the order of its memory. A temporary is to be channels-last, so the taps go first.
Walk plan_walk(const ir::Graph& graph, Value factor, const Roles& roles) {
  const Shown source = trace_views(graph, factor, axes_over(graph.type(factor).shape)).back();
  auto is_tap = [&](int position) {
    return std::ranges::any_of(source.index, [&](const Expr& coordinate) {
      auto has = [&](int dim) { return coordinate.contains(ir::AtomKind::axis, dim); };
      return has(roles.summed[position]) && std::ranges::any_of(roles.free, has);
    });
  };
  Walk walk{dims_from(0, static_cast<int>(roles.summed.size()))};
  walk.has_taps = std::ranges::stable_partition(walk.order, is_tap).begin() != walk.order.begin();
  if (graph[source.value].op != Op::parameter) return walk;
  const Expr offset = ir::offset_of(source.index, graph.parameters[graph.parameter_position(source.value)].strides);
  auto stride = [&](int position) {
    return ir::estimate(ir::stride_along(offset, roles.summed[position]).value_or(0));
  };
  std::ranges::stable_sort(walk.order, [&](int a, int b) { return seems(stride(a) > stride(b)); });
  return walk;
}

class Packer {
 public:
  Packer(ir::Graph& out, ir::Node& contraction, size_t side, Value weights)
      : out_(out),
        contraction_(contraction),
        side_(side),
        weights_(weights),
        roles_(out, contraction, side),
        walk_(plan_walk(out, contraction.operands[1 - side], Roles(out, contraction, 1 - side))),
        batch_(count(roles_.batch)),
        depth_(count(roles_.summed)),
        columns_(count(roles_.free)) {}

  std::optional<Value> run(Constancy& constancy, const Cores& cores) {
    const bool is_depthwise = columns_ == 1 && walk_.has_taps && batch_ >= fewest_packed_columns;
    const bool has_panels = columns_ >= fewest_packed_columns &&
                            std::ranges::any_of(roles_.free, [&](int dim) { return count({dim}) == columns_; });
    if (!(is_depthwise || has_panels) || depth_ <= 1) return std::nullopt;
    const std::optional<Value> narrow = narrowed(out_, weights_);
    const bool has_pairs = has_panels && narrow && constancy.is_worth_keeping(*narrow) && try_pairs(*narrow, cores);
    if (narrow && (has_pairs || !constancy.is_worth_keeping(weights_))) weights_ = *narrow;
    if (!constancy.is_worth_keeping(weights_)) return std::nullopt;

    std::vector<int> order = roles_.batch;
    for (const int position : walk_.order) order.push_back(roles_.summed[position]);
    order.insert(order.end(), roles_.free.begin(), roles_.free.end());
    Viewer views(out_, weights_, contraction_.origin);
    views.permute(order);
    views.apply(Op::reshape, {batch_, depth_, columns_});
    is_depthwise ? views.permute({1, 0, 2}) : cut_into_panels(views, has_pairs ? 2 : 1, cores);
    const Value packed = views.value;

    views.undo(out_, packed, weights_);
    const ir::Shape whole = out_.type(contraction_.operands[side_]).shape;
    if (views.shape() != whole) views.apply(Op::broadcast, whole);
    replace_factor(side_, views.value);
    return packed;
  }

 private:
  int64_t count(const std::vector<int>& dims) const {
    Expr product = 1;
    for (const int dim : dims) product *= out_.type(weights_).shape[dim];
    return product.constant();
  }

  void replace_factor(size_t side, Value value) {
    const ir::Type wide = out_.type(contraction_.operands[side]);
    contraction_.operands[side] =
        out_.type(value) == wide ? value : out_.add({Op::cast, {value}, wide, {}, {}, contraction_.origin});
  }

  /// If the processor's bf16 products can serve, has the other factor widened last too.
  bool try_pairs(Value narrow, const Cores& cores) {
    auto is_long = [&](int position) { return count({roles_.summed[position]}) > 1; };
    const int innermost = *std::ranges::find_if(walk_.order.rbegin(), walk_.order.rend(), is_long);
    if (cores.bf16_products == ir::Tile::Instruction::multiply_add || out_.type(narrow).dtype != bf16 ||
        count({roles_.summed[innermost]}) % 2 != 0)
      return false;
    const std::optional<Value> other = narrowed(out_, contraction_.operands[1 - side_]);
    if (!other || out_.type(*other).dtype != bf16) return false;
    replace_factor(1 - side_, *other);
    return true;
  }

  void cut_into_panels(Viewer& views, int64_t group, const Cores& cores) const {
    const int64_t unit = group == 1 ? 1 : ir::Tile::matrix_side;
    const int64_t width =
        std::min((columns_ + unit - 1) / unit * unit, cores.panel_bytes() / itemsize(contraction_.type.dtype));
    const Expr panels = ir::ceildiv(columns_, width);
    views.pad(2, panels * width);
    views.apply(Op::reshape, {batch_, depth_ / group, group, panels, width});
    views.permute({0, 3, 1, 4, 2});
  }

  ir::Graph& out_;
  ir::Node& contraction_;
  size_t side_;
  Value weights_;
  Roles roles_;
  Walk walk_;
  int64_t batch_, depth_, columns_;
};

}  // namespace

std::vector<Value> pack_weights(ir::Graph& out, ir::Node& contraction, Constancy& constancy, const Cores& cores) {
  auto before_broadcast = [&](size_t side) {
    const Value factor = contraction.operands[side];
    return out[factor].op == Op::broadcast ? out[factor].operands[0] : factor;
  };
  const size_t side = constancy.is_constant(before_broadcast(0)) ? 0 : 1;
  if (!constancy.is_constant(before_broadcast(side)) || constancy.is_constant(before_broadcast(1 - side))) return {};
  if (const auto packed = Packer(out, contraction, side, before_broadcast(side)).run(constancy, cores))
    return {*packed};
  return side == 1 && cores.byte_products ? pack_codes(out, contraction, constancy, cores) : std::vector<Value>();
}

std::optional<ir::Graph> invert_packing(const ir::Graph& graph, const ir::Parameter& parameter) {
  if (graph.type(parameter.value).dtype == boolean) return std::nullopt;  // a copy need not keep their bytes
  ir::Graph inverse{.name = "unpack", .symbols = {}, .guards = {}, .parameters = {}, .nodes = {}, .results = {}};
  Viewer views(inverse, inverse.add_parameter("packed", graph.type(graph.results.front())), "constant");
  if (!views.undo(graph, graph.results.front(), parameter.value)) return std::nullopt;

  const std::vector<Expr>& strides = parameter.strides;
  std::vector<int> order = dims_from(0, static_cast<int>(strides.size()));
  std::ranges::stable_sort(order, std::greater(), [&](int dim) { return strides[dim].constant(); });
  views.permute(order);
  const std::vector<Expr> dense = ir::contiguous_strides(views.shape());
  for (size_t d = 0; d < order.size(); ++d) {
    if (views.shape()[d] != 1 && strides[order[d]] != dense[d]) return std::nullopt;
  }
  inverse.results = {views.value};
  return inverse;
}

}  // namespace braze::fusion
