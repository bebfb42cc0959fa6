#include "importer/operators/operators.hpp"

namespace braze::importer {
namespace {

/// For an operator that only moves elements, whatever their type.
template <Tensor (*function)(const Call&, const Tensor&)>
Results moved(const Call& c) {
  return Value(function(c, c.held(0)), c.value(0).foreign_type);
}

Results constant_of(const Call& c) {
  if (c.has("value")) return Value(c.attribute<std::shared_ptr<const Literal>>("value").get());
  if (c.has("value_int")) return Value(Sizes{{c.integer("value_int")}, true});
  if (c.has("value_ints")) return Value(Sizes{c.attribute<Ints>("value_ints"), false});
  const bool is_scalar = c.has("value_float");
  const auto& numbers = c.attribute<Reals>(is_scalar ? "value_float" : "value_floats");
  const Literal literal{&element_type(f32), is_scalar ? Ints() : Ints{std::ssize(numbers)}, numbers};
  return Value(&literal).to_tensor(c.evaluator.device());
}

Results constant_of_shape(const Call& c) {
  if (!c.has("value")) return zeros(c.sizes(0), c.as(f32));
  const Value filler(c.attribute<std::shared_ptr<const Literal>>("value").get());
  return Value(expand(reshape(filler.to_tensor(c.evaluator.device()), {}), c.sizes(0)), filler.foreign_type);
}

Results shape_of(const Call& c) {
  const Shape shape = c.held(0).shape();
  const auto rank = std::ssize(shape);
  auto bound = [&](int64_t given) { return std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank); };
  const int64_t first = bound(c.integer("start", 0));
  return Value(Sizes{part(shape, first, std::max(bound(c.integer("end", rank)), first)), false});
}

Results range_of(const Call& c) {
  const Tensor first = c.scalar(0);
  const Tensor start = widened(first), limit = widened(c.scalar(1)), step = widened(c.scalar(2));
  const std::optional<Shape> from = c.known_sizes(0), to = c.known_sizes(1), by = c.known_sizes(2);
  Dim count;
  if (from && to && by) {
    const auto delta = static_cast<int64_t>(by->front());
    support::require(delta != 0 && delta != std::numeric_limits<int64_t>::min(), "its step is 0, or out of range");
    const Dim distance = delta > 0 ? to->front() - from->front() : from->front() - to->front();
    count = detail::larger(detail::divide_up(distance, std::abs(delta)), 0);
  } else {
    const Tensor steps =
        is_floating_point(step.dtype()) ? ceil((limit - start).to(f64) / step) : -floor_divide(start - limit, step);
    count = c.read_size(clamp_min(steps.to(i64), 0));
  }
  return (c.range(count, start.dtype()) * step + start).to(first.dtype());
}

Results eye_like(const Call& c) {
  const Tensor x = c[0];
  require_rank(x, "input", 2, 2);
  return (c.range(x.size(1)) - unsqueeze(c.range(x.size(0)), 1) == c.integer("k", 0)).to(c.dtype("dtype", x.dtype()));
}

Tensor reshaped(const Call& c, const Tensor& x) {
  Shape shape = c.sizes(1);
  for (int64_t d = 0; d < std::ssize(shape) && !c.flag("allowzero"); ++d) {
    if (detail::exact_value(shape[d]) == 0) shape[d] = x.size(d);
  }
  return reshape(x, shape);
}

Tensor flattened(const Call& c, const Tensor& x) {
  const int64_t axis = c.integer("axis", 1) == x.dim() ? x.dim() : c.axis(1, x);
  return reshape(x, {product(part(x.shape(), 0, axis)), product(part(x.shape(), axis, x.dim()))});
}

Tensor squeezed(const Call& c, const Tensor& x) {
  const std::optional<Ints> axes = c.integers(1, "axes");
  if (!axes) return squeeze(x);
  for (const int64_t axis : *axes) {
    if (x.size(axis) != 1) support::fail("the size along axis {} is not 1", axis);
  }
  return squeeze(x, *axes);
}

Tensor unsqueezed(const Call& c, const Tensor& x) {
  std::optional<Ints> axes = c.integers(1, "axes");
  support::require(axes.has_value(), "it has no axes");
  for (int64_t& axis : *axes) axis = Call::wrap_axis(axis, x.dim() + std::ssize(*axes));
  std::ranges::sort(*axes);
  support::require(std::ranges::adjacent_find(*axes) == axes->end(), "it names an axis twice");
  Tensor result = x;
  for (const int64_t axis : *axes) result = unsqueeze(result, axis);
  return result;
}

Tensor transposed(const Call& c, const Tensor& x) {
  Ints reversed = axes_between(0, x.dim());
  std::ranges::reverse(reversed);
  return permute(x, c.attribute("perm", reversed));
}

Tensor expanded(const Call& c, const Tensor& x) {
  const Shape shape = c.sizes(1);
  support::require(std::ranges::none_of(shape, [](const Dim& size) { return size < 0; }), "a size is negative");
  return broadcast_tensors({x, expand(zeros({}, c.as(boolean)), shape)}).front();
}

Results split_up(const Call& c) {
  const Tensor x = c[0];
  const int64_t axis = c.axis(0, x);
  if (c.has(1)) return split_with_sizes(x, c.sizes(1), axis);
  if (c.has("split")) return split_with_sizes(x, c.attribute<Ints>("split"), axis);
  const auto count = std::ssize(c.node.outputs);
  support::require(count > 0 && c.integer("num_outputs", count) == count,
                   "num_outputs is not the number of its outputs");
  const Dim length = detail::divide_up(x.size(axis), count);
  return split_with_sizes(x, Shape(std::vector(count - 1, length)) + Shape{x.size(axis) - length * (count - 1)}, axis);
}

Results padded(const Call& c) {
  const Tensor x = c[0];
  const Shape pads = c.has(1) ? c.sizes(1) : Shape(c.attribute<Ints>("pads"));
  const Ints axes = c.has(3) ? c.integers(3) : axes_between(0, x.dim());
  support::require(pads.size() == 2 * axes.size(), "it needs two widths for each axis");
  Shape widths(Ints(2 * x.dim()));
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const int64_t from_last = x.dim() - 1 - Call::wrap_axis(axes[i], x.dim());
    widths[2 * from_last] = pads[i];
    widths[2 * from_last + 1] = pads[std::ssize(axes) + i];
  }
  const std::string_view mode = c.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant") {
    // One side may crop what the other has added.
    Shape growth = widths, cuts = widths;
    for (int64_t i = 0; i < std::ssize(widths); ++i) (widths[i] < 0 ? growth : cuts)[i] = 0;
    return pad(pad(x, growth, {.value = c.has(2) ? c.scalar(2) : Tensor(c.real("value", 0))}), cuts);
  }
  if (mode == "edge") return pad(x, widths, {PadMode::replicate});
  return pad(x, widths, {mode == "wrap" ? PadMode::circular : PadMode::reflect});
}

Results center_crop_pad(const Call& c) {
  const Tensor x = c[0];
  const Shape sizes = c.sizes(1);
  const Ints axes = c.attribute("axes", axes_between(0, x.dim()));
  support::require(sizes.size() == axes.size(), "it needs a size for each axis");
  Shape widths(Ints(2 * x.dim()));
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const int64_t from_last = x.dim() - 1 - Call::wrap_axis(axes[i], x.dim());
    const Dim growth = sizes[i] - x.size(axes[i]);
    widths[2 * from_last] = growth / 2;
    widths[2 * from_last + 1] = growth - growth / 2;
  }
  return pad(x, widths);
}

Results depth_to_space(const Call& c) {
  const Tensor x = c[0];
  require_rank(x, "input", 4, 4);
  const Dim block = c.integer("blocksize");
  if (c.choice("mode", {"DCR", "CRD"}) == "CRD") return pixel_shuffle(x, c.integer("blocksize"));
  return pixel_shuffle(flatten(transpose(unflatten(x, 1, {block * block, -1}), 1, 2), 1, 2), c.integer("blocksize"));
}

Results space_to_depth(const Call& c) {
  require_rank(c[0], "input", 4, 4);
  const Dim block = c.integer("blocksize");
  const Tensor deep = pixel_unshuffle(c[0], c.integer("blocksize"));
  if (c.choice("mode", {"DCR", "CRD"}) == "CRD") return deep;
  return flatten(transpose(unflatten(deep, 1, {-1, block * block}), 1, 2), 1, 2);
}

Results triangle(const Call& c) {
  const Tensor x = c[0];
  const Tensor above = c.range(x.size(-1)) - unsqueeze(c.range(x.size(-2)), 1);
  const Tensor k = c.has(1) ? c.scalar(1) : Tensor(0);
  return where(c.flag("upper", true) ? above >= k : above <= k, x, zeros({}, c.as(x.dtype())));
}

}  // namespace

Operators shapes_operators() {
  return {
      {"CenterCropPad", center_crop_pad},
      {"Concat", [](const Call& c) { return cat(c.operands(), c.integer("axis")); }},
      {"Constant", constant_of},
      {"ConstantOfShape", constant_of_shape},
      {"DepthToSpace", depth_to_space},
      {"Expand", moved<expanded>},
      {"EyeLike", eye_like},
      {"Flatten", moved<flattened>},
      {"Identity", [](const Call& c) { return c.value(0); }},
      {"Pad", padded},
      {"Range", range_of},
      {"Reshape", moved<reshaped>},
      {"Shape", shape_of},
      {"Size", [](const Call& c) { return Value(Sizes{{c.held(0).numel()}, true}); }},
      {"SpaceToDepth", space_to_depth},
      {"Split", split_up},
      {"Squeeze", moved<squeezed>},
      {"Tile", [](const Call& c) { return repeat(c[0], c.sizes(1)); }},
      {"Transpose", moved<transposed>},
      {"Trilu", triangle},
      {"Unsqueeze", moved<unsqueezed>},
  };
}

}  // namespace braze::importer
