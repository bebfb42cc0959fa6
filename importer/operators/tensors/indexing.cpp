#include <ranges>

#include "importer/operators/operators.hpp"
#include "importer/operators/shared.hpp"

namespace braze::importer {
namespace {

Tensor positions_in(const Call& c, size_t input) {
  Tensor positions = c[input];
  if (positions.dtype() != i32 && positions.dtype() != i64)
    support::fail("its indices are {}", to_string(positions.dtype()));
  return positions;
}

Tensor from_front(const Tensor& positions, const Dim& size) {
  return where(positions < 0, positions + size, positions);
}

Results gather_slices(const Call& c) {
  const Tensor x = c.held(0), positions = positions_in(c, 1);
  const int64_t axis = c.axis(0, x);
  const std::optional<Shape> known = positions.dim() == 0 ? c.known_sizes(1) : std::nullopt;
  return Value(known ? select(x, axis, known->front()) : take_along(x, axis, positions), c.value(0).foreign_type);
}

Results gather_elements(const Call& c) {
  const Tensor x = c[0];
  const int64_t axis = c.axis(0, x);
  return gather(x, axis, from_front(positions_in(c, 1), x.size(axis)));
}

Indices coordinates_in(const Tensor& tuples) {
  const Tensors each = unbind(tuples, -1);
  return {each.begin(), each.end()};
}

Results gather_nd(const Call& c) {
  const Tensor x = c[0], tuples = positions_in(c, 1);
  Indices indices = coordinates_in(tuples);
  const int64_t batch = c.integer("batch_dims", 0);
  support::require(batch >= 0 && batch < tuples.dim() && part(x.shape(), 0, batch) == part(tuples.shape(), 0, batch),
                   "its inputs do not share batch_dims sizes");
  for (int64_t d = batch; d-- > 0;) indices.insert(indices.begin(), along(c.range(x.size(d)), d, tuples.dim() - 1));
  return index(x, indices);
}

Tensor scatter_along(const Call& c, const Tensor& x, int64_t axis, const Tensor& positions, const Tensor& updates) {
  const std::string_view how = c.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (how == "none") return scatter(x, axis, positions, updates);
  if (how == "add") return scatter_add(x, axis, positions, updates);
  if (how == "mul" || how == "mean")
    return scatter_reduce(x, axis, positions, updates, how == "mul" ? Reduce::prod : Reduce::mean);
  return scatter_reduce(x, axis, positions, updates, how == "max" ? Reduce::amax : Reduce::amin);
}

Results scatter_elements(const Call& c) {
  const Tensor x = c[0];
  const int64_t axis = c.axis(0, x);
  return scatter_along(c, x, axis, from_front(positions_in(c, 1), x.size(axis)), c[2]);
}

Results scatter_nd(const Call& c) {
  const Tensor x = c[0], updates = c[2];
  const Indices indices = coordinates_in(positions_in(c, 1));
  if (c.choice("reduction", {"none", "add", "mul", "max", "min", "mean"}) == "none")
    return index_put(x, indices, updates);
  const Shape indexed = part(x.shape(), 0, std::ssize(indices));
  const Dim row = product(part(x.shape(), std::ssize(indices), x.dim()));
  const Tensor rows = flatten(index(reshape(c.range(product(indexed)), indexed), indices));
  const Shape shape{rows.size(0), row};
  return reshape(scatter_along(c, reshape(x, {product(indexed), row}), 0, expand(unsqueeze(rows, 1), shape),
                               reshape(updates, shape)),
                 x.shape());
}

Results scatter_into_cache(const Call& c) {
  const Tensor cache = c[0], update = c[1];
  const int64_t axis = c.axis(-2, cache);
  Tensor positions = along(c.range(update.size(axis)), axis, update.dim());
  if (c.has(2)) positions = positions + along(c[2], 0, update.dim());
  if (c.choice("mode", {"linear", "circular"}) == "circular") positions = positions % cache.size(axis);
  return scatter(cache, axis, expand(positions, update.shape()), update);
}

Tensor slice_between(const Tensor& x, int64_t axis, const Dim& start, const Dim& end, int64_t step) {
  // Exporters write the largest integer for "to the end", and a trace need not compare that with a size.
  auto unless_endless = [](const Dim& bound) {
    return detail::exact_value(bound) > int64_t{1} << 62 ? std::nullopt : std::optional(bound);
  };
  if (step > 0) return slice(x, axis, start, unless_endless(end), step);
  auto mirrored = [](const Dim& bound) {
    return detail::exact_value(bound) ? Dim(~*detail::exact_value(bound)) : -1 - bound;
  };
  const Dim first = start < 0 && start < -x.size(axis) ? Dim(0) : start;
  return slice(flip(x, axis), axis, mirrored(first), unless_endless(mirrored(end)),
               -std::max(step, -std::numeric_limits<int64_t>::max()));
}

/// With bounds that depend on values, only the length has to be read.
Tensor slice_between(const Call& c, const Tensor& x, int64_t axis, const Tensor& start, const Tensor& end,
                     int64_t step) {
  const Dim size = x.size(axis);
  const Dim last = step > 0 ? size : size - 1;
  const Tensor first = clamp(from_front(start.to(i64), size), 0, last);
  const Tensor stop = clamp(from_front(end.to(i64), size), step > 0 ? 0 : -1, last);
  const Dim length = c.read_size(clamp_min(-floor_divide(first - stop, step), 0));
  return index_select(x, axis, first + c.range(length) * step);
}

Results sliced(const Call& c) {
  Tensor x = c.held(0);
  const std::optional<Shape> starts = c.has(1) ? c.known_sizes(1) : Shape(c.attribute<Ints>("starts"));
  const std::optional<Shape> ends = c.has(2) ? c.known_sizes(2) : Shape(c.attribute<Ints>("ends"));
  const size_t count = starts ? starts->size() : static_cast<size_t>(c[1].numel());
  const Ints axes =
      c.integers(3, "axes").value_or(axes_between(0, std::min<int64_t>(static_cast<int64_t>(count), x.dim())));
  const Ints steps = c.has(4) ? c.integers(4) : Ints(axes.size(), 1);
  support::require(axes.size() == count && steps.size() == count && (!ends || ends->size() == count),
                   "its lists differ in length");
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const int64_t axis = Call::wrap_axis(axes[i], x.dim());
    support::require(steps[i] != 0, "a step is 0");
    x = starts && ends ? slice_between(x, axis, (*starts)[i], (*ends)[i], steps[i])
                       : slice_between(c, x, axis, select(c[1], 0, i), select(c[2], 0, i), steps[i]);
  }
  return Value(x, c.value(0).foreign_type);
}

Results one_hot_of(const Call& c) {
  const Tensor labels = c[0].to(i64), values = c[2];
  const Dim depth = c.size(1);
  const int64_t rank = labels.dim() + 1;
  const int64_t axis = Call::wrap_axis(c.integer("axis", -1), rank);
  const Tensor is_on = unsqueeze(from_front(labels, depth), axis) == along(c.range(depth), axis, rank);
  return where(is_on, select(values, 0, 1), select(values, 0, 0));
}

Results nonzero_of(const Call& c) { return transpose(nonzero_positions(c, c[0]), 0, 1); }

Results compress(const Call& c) {
  const Tensor x = c.has("axis") ? c[0] : flatten(c[0]);
  require_rank(c[1], "condition", 1, 1);
  return index_select(x, c.axis(0, x), flatten(nonzero_positions(c, c[1])));
}

Results reverse_sequence(const Call& c) {
  const Tensor x = c[0];
  const int64_t time = Call::wrap_axis(c.integer("time_axis", 0), x.dim());
  const Tensor steps = along(c.range(x.size(time)), time, x.dim());
  const Tensor lengths = along(c[1], Call::wrap_axis(c.integer("batch_axis", 1), x.dim()), x.dim());
  return take_along_dim(x, where(steps < lengths, lengths - 1 - steps, steps), time);
}

Results top_k(const Call& c) {
  const auto [values, indices] =
      topk(c[0], c.has(1) ? c.size(1) : c.integer("k"), c.integer("axis", -1), {c.flag("largest", true)});
  return {values, indices};
}

Results unique_slices(const Call& c) {
  const Tensor x = c.has("axis") ? c[0] : flatten(c[0]);
  const int64_t axis = c.axis(0, x);
  const Dim count = x.size(axis);
  const Tensor moved = movedim(x, axis, 0);
  const Tensor rows = reshape(moved, {count, product(part(moved.shape(), 1, x.dim()))});
  Tensor order = c.range(count);  // sorts are stable, so the last column goes first
  const Tensors columns = unbind(rows, 1);
  for (const Tensor& column : std::views::reverse(columns)) order = take(order, argsort(take(column, order)));
  const Tensor sorted = index_select(rows, 0, order);
  const Tensor starts_run = any(sorted != roll(sorted, 1, 0), 1) | (c.range(count) == 0);
  Tensor firsts = take(order, flatten(nonzero_positions(c, starts_run)));
  Tensor inverse = scatter(order, 0, order, cumsum(starts_run, 0) - 1);
  if (!c.flag("sorted", true)) {
    const auto [by_place, runs] = sort(firsts);
    firsts = by_place;
    inverse = take(argsort(runs), inverse);
  }
  return {index_select(x, axis, firsts), firsts, inverse, scatter_add(zeros_like(firsts), 0, inverse, 1)};
}

}  // namespace

Operators indexing_operators() {
  return {
      {"Compress", compress},
      {"Gather", gather_slices},
      {"GatherElements", gather_elements},
      {"GatherND", gather_nd},
      {"NonZero", nonzero_of},
      {"OneHot", one_hot_of},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
      {"Slice", sliced},
      {"TensorScatter", scatter_into_cache},
      {"TopK", top_k},
      {"Unique", unique_slices},
  };
}

}  // namespace braze::importer
