// Weights with many outputs become [batch, panels, depth, the columns of a panel], which a tile reads in order. Those
// of a depthwise convolution, with one output for each group, become [depth, groups].
#include "fusion/constants/packing.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "fusion/stages/instances.hpp"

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

/// Adds views, which it can undo.
class Viewer {
 public:
  Viewer(ir::Graph& out, Value start, std::string origin) : value(start), out_(out), origin_(std::move(origin)) {}

  const ir::Shape& shape() const { return out_.type(value).shape; }

  void apply(Op op, ir::Shape shape, ir::Attributes attributes = {}) {
    value = out_.add({op, {value}, out_.type(value).with(std::move(shape)), std::move(attributes), {}, origin_});
  }

  void permute(const std::vector<int>& dims) {
    ir::Shape permuted;
    for (const int dim : dims) permuted.push_back(shape()[dim]);
    apply(Op::permute, std::move(permuted), {.dims = dims});
  }

  void pad(int dim, const Expr& length) {
    ir::Type padded = out_.type(value);
    if (std::exchange(padded.shape[dim], length) == length) return;
    const Value zeros = out_.add({Op::full, {}, padded, {.value = ir::Scalar().to(padded.dtype)}, {}, origin_});
    value = out_.add({Op::update, {zeros, value}, padded, {.dim = dim}, {}, origin_});
  }

  /// Takes back the steps that lead to `last` in that graph, as far as it can. Returns where they began.
  Value undo(const ir::Graph& graph, Value last, Value first = ir::no_value) {
    while (last != first) {
      const ir::Node node = graph[last];  // the graph may be the one that grows
      const bool is_padding = node.op == Op::update && graph[node.operands[0]].op == Op::full;
      if (!is_padding && node.op != Op::reshape && node.op != Op::permute && node.op != Op::detach) break;
      last = node.operands.back();
      ir::Attributes attributes = node.attributes;
      for (int d = 0; d < std::ssize(attributes.dims); ++d) attributes.dims[node.attributes.dims[d]] = d;
      apply(is_padding ? Op::slice : node.op, graph.type(last).shape, std::move(attributes));
    }
    return last;
  }

  Value value;

 private:
  ir::Graph& out_;
  std::string origin_;
};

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
  ir::Index index;
  for (const Expr& size : graph.type(factor).shape) index.push_back(Expr::axis(static_cast<int>(index.size()), size));
  for (; category(graph[factor].op) == ir::Category::view || is_widening(graph, factor);
       factor = graph[factor].operands[0]) {
    if (graph[factor].op != Op::cast)
      index = index_before_view(graph[factor], graph.type(graph[factor].operands[0]).shape, index);
  }
  auto is_tap = [&](int position) {
    return std::ranges::any_of(index, [&](const Expr& coordinate) {
      auto has = [&](int dim) { return coordinate.contains(ir::AtomKind::axis, dim); };
      return has(roles.summed[position]) && std::ranges::any_of(roles.free, has);
    });
  };
  Walk walk{dims_from(0, static_cast<int>(roles.summed.size()))};
  walk.has_taps = std::ranges::stable_partition(walk.order, is_tap).begin() != walk.order.begin();
  if (graph[factor].op != Op::parameter) return walk;
  const Expr offset = ir::offset_of(index, graph.parameters[graph.parameter_position(factor)].strides);
  auto stride = [&](int position) {
    return ir::estimate(ir::stride_along(offset, roles.summed[position]).value_or(0));
  };
  std::ranges::stable_sort(walk.order, [&](int a, int b) { return seems(stride(a) > stride(b)); });
  return walk;
}

/// The same views of what was there before it was widened.
Value narrowed(ir::Graph& out, Value value) {
  const std::vector<Value> chain = ir::view_chain(out, value);
  if (!is_widening(out, chain.back())) return value;
  Viewer views(out, out[chain.back()].operands[0], out[value].origin);
  for (const Value view : chain | std::views::reverse | std::views::drop(1))
    views.apply(out[view].op, out.type(view).shape, out[view].attributes);
  return views.value;
}

}  // namespace

std::optional<Value> pack_weights(ir::Graph& out, ir::Node& contraction, Constancy& constancy, const Cores& cores) {
  auto before_broadcast = [&](size_t side) {
    const Value factor = contraction.operands[side];
    return out[factor].op == Op::broadcast ? out[factor].operands[0] : factor;
  };
  const size_t side = constancy.is_constant(before_broadcast(0)) ? 0 : 1;
  if (!constancy.is_constant(before_broadcast(side)) || constancy.is_constant(before_broadcast(1 - side))) return {};
  const Value wide_weights = before_broadcast(side);
  const Value weights = constancy.is_worth_keeping(wide_weights) ? wide_weights : narrowed(out, wide_weights);
  const Roles roles(out, contraction, side);
  const Walk walk = plan_walk(out, contraction.operands[1 - side], Roles(out, contraction, 1 - side));
  auto sizes_of = [&](const std::vector<int>& dims) {
    ir::Shape sizes;
    for (const int dim : dims) sizes.push_back(out.type(weights).shape[dim]);
    return sizes;
  };
  const Expr batch = ir::product(sizes_of(roles.batch));
  const Expr depth = ir::product(sizes_of(roles.summed));
  const ir::Shape free = sizes_of(roles.free);
  const int64_t columns = ir::product(free).constant();
  const bool is_depthwise = columns == 1 && walk.has_taps && batch.constant() >= fewest_packed_columns;
  const bool has_panels = columns >= fewest_packed_columns && std::ranges::count(free, Expr(columns)) == 1;
  if (!(is_depthwise || has_panels) || depth == 1 || !constancy.is_worth_keeping(weights)) return {};

  std::vector<int> order = roles.batch;
  for (const int position : walk.order) order.push_back(roles.summed[position]);
  order.insert(order.end(), roles.free.begin(), roles.free.end());
  Viewer views(out, weights, contraction.origin);
  views.permute(order);
  views.apply(Op::reshape, {batch, depth, columns});
  if (is_depthwise) {
    views.permute({1, 0, 2});
  } else {
    const int64_t width = std::min(columns, cores.panel_bytes() / itemsize(contraction.type.dtype));
    const Expr panels = ir::ceildiv(columns, width);
    views.pad(2, panels * width);
    views.apply(Op::reshape, {batch, depth, panels, width});
    views.permute({0, 2, 1, 3});
  }
  const Value packed = views.value;

  views.undo(out, packed, weights);
  const ir::Type wide = out.type(contraction.operands[side]);
  if (views.shape() != wide.shape) views.apply(Op::broadcast, wide.shape);
  if (out.type(packed).dtype != wide.dtype)
    views.value = out.add({Op::cast, {views.value}, wide, {}, {}, contraction.origin});
  contraction.operands[side] = views.value;
  return packed;
}

std::optional<ir::Graph> invert_packing(const ir::Graph& graph) {
  ir::Graph inverse{.name = "unpack", .symbols = {}, .guards = {}, .parameters = {}, .nodes = {}, .results = {}};
  Viewer views(inverse, inverse.add_parameter("packed", graph.type(graph.results.front())), "constant");
  if (graph[views.undo(graph, graph.results.front())].op != Op::parameter) return std::nullopt;

  const std::vector<Expr>& strides = graph.parameters.front().strides;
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
