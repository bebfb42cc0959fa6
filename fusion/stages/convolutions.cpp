#include "fusion/stages/convolutions.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

namespace braze::fusion {
namespace {

using ir::Expr;
using ir::Op;
using ir::Value;

constexpr int most_spatial_dims = 3;

/// Some dimensions of a contraction, with an axis for each.
struct Dims {
  ir::Shape sizes;
  ir::Index axes;

  Dims operator+(const Dims& more) const {
    Dims all = *this;
    all.sizes.insert(all.sizes.end(), more.sizes.begin(), more.sizes.end());
    all.axes.insert(all.axes.end(), more.axes.begin(), more.axes.end());
    return all;
  }
  /// As one dimension.
  Dims joined() const { return {{ir::product(sizes)}, {ir::offset_of(axes, ir::contiguous_strides(sizes))}}; }
  ir::View dense() const { return {-1, 0, sizes, ir::contiguous_strides(sizes)}; }
};

class ConvolutionFinder {
 public:
  ConvolutionFinder(const ir::Graph& graph, const ir::Node& contraction, DType dtype)
      : graph_(graph),
        dtype_(dtype),
        left_(contraction.operands[0]),
        right_(contraction.operands[1]),
        rank_(contraction.attributes.summed - 1) {}

  /// `[batch, groups, outputs..., channels, taps...]` with `[batch, groups, channels, taps..., positions...]`.
  std::optional<ProductCall> find_forward() {
    if (graph_.type(right_).rank() != 3 + 2 * rank_) return std::nullopt;
    batch_ = take(right_, 0, 1), groups_ = take(right_, 1, 1), channels_ = take(right_, 2, 1);
    taps_ = take(right_, 3, rank_), positions_ = take(right_, 3 + rank_, rank_);
    outputs_ = take(left_, 2, graph_.type(left_).rank() - 3 - rank_);
    return make_call({right_, (batch_ + groups_ + channels_ + taps_ + positions_).axes},
                     {left_, (batch_ + groups_ + outputs_ + channels_ + taps_).axes}, filters(), output());
  }

  /// `[groups, channels, taps..., batch, positions...]` with `[groups, batch, positions..., outputs]`.
  std::optional<ProductCall> find_gradient_of_filters() {
    if (graph_.type(left_).rank() != 3 + 2 * rank_ || graph_.type(right_).rank() != 3 + rank_) return std::nullopt;
    groups_ = take(left_, 0, 1), channels_ = take(left_, 1, 1), taps_ = take(left_, 2, rank_);
    batch_ = take(left_, 2 + rank_, 1), positions_ = take(left_, 3 + rank_, rank_);
    outputs_ = take(right_, 2 + rank_, 1);
    std::optional<ProductCall> call =
        make_call({left_, (groups_ + channels_ + taps_ + batch_ + positions_).axes},
                  {right_, (groups_ + batch_ + positions_ + outputs_).axes}, output(), filters());
    if (!call) return call;
    call->convolution->gives_filters = true;
    call->layout = (groups_ + outputs_ + channels_ + taps_).dense().strides;
    std::rotate(call->layout.begin() + 1, call->layout.begin() + 2, call->layout.end());
    return call;
  }

 private:
  Dims take(Value factor, int first, int count) {
    const std::span<const Expr> sizes = std::span(graph_.type(factor).shape).subspan(first, count);
    return {{sizes.begin(), sizes.end()}, axes_over(sizes, std::exchange(axis_count_, axis_count_ + count))};
  }

  Dims filters() const { return (groups_ + outputs_).joined() + channels_ + taps_; }
  Dims output() const { return batch_ + (groups_ + outputs_).joined() + positions_; }

  std::optional<ProductCall> make_call(const Shown& patches, const Shown& other, const Dims& second,
                                       const Dims& result) const {
    const std::optional<Factor> dense = find_dense(graph_, other, second.axes, second.sizes, dtype_);
    if (!dense || !groups_.sizes[0].is_constant()) return std::nullopt;
    const std::vector<Shown> way = trace_views(graph_, patches.value, patches.index);
    for (const Shown& shown : std::views::reverse(way)) {
      ir::Convolution convolution{groups_.sizes[0].constant()};
      if (const std::optional<Factor> images = as_images(shown, convolution))
        return ProductCall{{*images, *dense}, result.dense(), convolution};
    }
    return std::nullopt;
  }

  /// How far the coordinate moves with the axis. One with a single step might as well move by 1.
  static std::optional<int64_t> step_along(const Expr& coordinate, const Expr& axis) {
    if (axis.as_atom() == nullptr) return 1;
    const std::optional<Expr> step = ir::stride_along(coordinate, axis.as_atom()->id);
    return step && step->is_constant() && step->constant() > 0 ? std::optional(step->constant()) : std::nullopt;
  }

  std::optional<Factor> as_images(Shown shown, ir::Convolution& convolution) const {
    const ir::Type& type = graph_.type(shown.value);
    Dims images = batch_ + (groups_ + channels_).joined();
    std::vector<int> dims;
    for (int d = 0; d < rank_; ++d) {
      const Expr &position = positions_.axes[d], &tap = taps_.axes[d];
      auto slides = [&](const Expr& coordinate) {
        return step_along(coordinate, position) && step_along(coordinate, tap);
      };
      const auto found = std::ranges::find_if(shown.index, slides);
      if (found == shown.index.end()) return std::nullopt;
      const int64_t stride = convolution.strides.emplace_back(step_along(*found, position).value());
      const int64_t dilation = convolution.dilations.emplace_back(step_along(*found, tap).value());
      const Expr& length = type.shape[dims.emplace_back(found - shown.index.begin())];
      if (ir::floordiv(length - (taps_.sizes[d] - 1) * dilation - 1, stride) + 1 != positions_.sizes[d])
        return std::nullopt;
      images = images + Dims{{length}, {position * stride + tap * dilation}};
    }
    if (type.dtype != dtype_ || type.elements() != ir::product(images.sizes) ||
        ir::offset_of(shown.index, ir::contiguous_strides(type.shape)) != images.joined().axes[0])
      return std::nullopt;

    convolution.paddings.resize(rank_);
    while (const std::optional<int64_t> margin = margin_of_zeros(graph_[shown.value])) {
      const auto d = std::ranges::find(dims, graph_[shown.value].attributes.dim) - dims.begin();
      if (d == rank_) break;
      convolution.paddings[d] += *margin;
      images.sizes[2 + d] = images.sizes[2 + d] - 2 * *margin;
      shown.value = graph_[shown.value].operands[1];
    }
    return Factor{ir::without_reshapes(graph_, shown.value), images.dense(), true};
  }

  /// If the node puts as many zeros before its operand as after it.
  std::optional<int64_t> margin_of_zeros(const ir::Node& node) const {
    if (node.op != Op::update) return std::nullopt;
    const ir::Attributes& at = node.attributes;
    const ir::Node& filler = graph_[node.operands[0]];
    const Expr added = node.type.shape[at.dim] - graph_.type(node.operands[1]).shape[at.dim];
    if (filler.op != Op::full || filler.attributes.value != ir::Scalar().to(dtype_) || at.step != 1 ||
        !at.start.is_constant() || added != at.start * 2)
      return std::nullopt;
    return at.start.constant();
  }

  const ir::Graph& graph_;
  DType dtype_;
  Value left_, right_;
  int rank_, axis_count_ = 0;
  Dims batch_, groups_, outputs_, channels_, taps_, positions_;
};

}  // namespace

std::optional<ProductCall> find_convolution(const ir::Graph& graph, const ir::Node& contraction, DType dtype) {
  const ir::Attributes& at = contraction.attributes;
  if (contraction.op != Op::contract || at.summed < 2 || at.summed > 1 + most_spatial_dims) return std::nullopt;
  ConvolutionFinder finder(graph, contraction, dtype);
  if (at.batch == 2) return finder.find_forward();
  return at.batch == 1 ? finder.find_gradient_of_filters() : std::nullopt;
}

}  // namespace braze::fusion
