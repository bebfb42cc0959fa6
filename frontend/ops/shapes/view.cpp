#include <algorithm>

#include "braze/ops.hpp"
#include "frontend/ops/common/operands.hpp"
#include "frontend/ops/common/views.hpp"
#include "frontend/tracing/doubtful_copies.hpp"

namespace braze {

using namespace frontend;
using ir::Op;

namespace {

/// Replaces a size of -1 with what the others leave.
Shape infer_size(Shape shape, const Shape& from) {
  const auto unknown = std::ranges::find_if(shape, [](const Dim& size) { return size < 0 && size == -1; });
  const Shape given = shape;
  auto refuse = [&] {
    reject("the {} elements of shape {} do not make the shape {}", show(product(from)), show(from), show(given));
  };
  if (unknown != shape.end()) *unknown = 1;
  if (std::ranges::any_of(shape, [](const Dim& size) { return size < 0; })) refuse();
  require_sizes(shape);
  if (unknown != shape.end()) {
    if (product(shape) == 0) refuse();
    *unknown = product(from) / product(shape);
  }
  if (product(shape) != product(from)) refuse();
  return shape;
}

/// Whether sizes may be compared in ways that a 0 or a 1 would answer otherwise. Each such answer is a guard.
enum class Asking : uint8_t { sparingly, freely };

/// The strides with which `shape` views the same elements. Each run of dimensions that is contiguous within itself has
/// to be covered by whole dimensions of the new shape.
std::optional<Shape> match_runs(const Layout& from, const Shape& shape, Asking asking) {
  auto equal = [&](const Dim& a, const Dim& b) {
    return known_equal(a, b) || ((asking == Asking::freely || (show(a) > 1 && show(a) == show(b))) && a == b);
  };
  Shape strides = Layout::contiguous(shape).strides;
  int64_t next = std::ssize(shape) - 1;
  for (int64_t d = std::ssize(from.sizes) - 1; d >= 0;) {
    while (d > 0 && equal(from.sizes[d], 1)) --d;
    const Dim unit = from.strides[d];
    Dim run = from.sizes[d--];
    while (d >= 0 && (equal(from.strides[d], run * unit) || equal(from.sizes[d], 1))) run *= from.sizes[d--];
    // The outermost run takes all that is left, so nothing is asked about the batch.
    auto is_covered_by = [&](const Dim& covered) { return d >= 0 && equal(covered, run); };
    Dim covered = 1;
    for (; next >= 0 && (known_equal(shape[next], 1) || !is_covered_by(covered)); covered *= shape[next--]) {
      strides[next] = covered * unit;
      if (d >= 0 && asking == Asking::freely && covered * shape[next] > run) return std::nullopt;
    }
    if (d >= 0 && !equal(covered, run)) return std::nullopt;
  }
  return strides;
}

std::optional<Shape> strides_for(const Layout& from, const Shape& shape) {
  const UnlessEmpty any_strides_serve(from.sizes);
  if (std::optional<Shape> strides = match_runs(from, shape, Asking::sparingly)) return strides;
  std::optional<Shape> strides = match_runs(from, shape, Asking::freely);
  return !strides && known_equal(product(shape), 0) ? Layout::contiguous(shape).strides : strides;
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  BRAZE_DIRECT_OPERATOR(reshape, x, shape);
  const Layout from = layout_of(x);
  const Shape sizes = infer_size(shape, from.sizes);
  std::optional<Shape> strides;
  const Tensor copy = copy_unless(x, [&] { return (strides = strides_for(from, sizes)).has_value(); });
  if (copy.defined()) return view(copy, Op::reshape, Layout::contiguous(sizes));
  return view(x, Op::reshape, {sizes, strides.value(), from.offset});
}

Tensor flatten(const Tensor& x, int64_t start_dim, int64_t end_dim) {
  BRAZE_DIRECT_OPERATOR(flatten, x, start_dim, end_dim);
  const int first = wrap_dim(start_dim, x.dim());
  const int last = wrap_dim(end_dim, x.dim());
  if (first > last) reject("start_dim {} comes after end_dim {}", start_dim, end_dim);
  Shape shape = x.dim() == 0 ? Shape{1} : x.shape();
  for (int d = last; d > first; --d) {
    shape[d - 1] *= shape[d];
    shape.erase(shape.begin() + d);
  }
  return reshape(x, shape);
}

Tensor unflatten(const Tensor& x, int64_t dim, const Shape& sizes) {
  BRAZE_DIRECT_OPERATOR(unflatten, x, dim, sizes);
  require_rank(x, "tensor", 1);
  if (sizes.empty()) reject("needs at least one size");
  const int axis = wrap_dim(dim, x.dim());
  return reshape(x, spliced(x.shape(), axis, axis + 1, infer_size(sizes, {x.size(axis)})));
}

Tensor view(const Tensor& x, const Shape& shape) {
  BRAZE_DIRECT_OPERATOR(view, x, shape);
  const Layout from = layout_of(x);
  if (!strides_for(from, infer_size(shape, from.sizes)) && x.numel() != 0) {
    reject("shape {} with strides {} has no view of shape {}. Use `reshape`, which copies.", show(from.sizes),
           show(from.strides), show(shape));
  }
  return reshape(x, shape);
}

Tensor alias(const Tensor& x) {
  BRAZE_DIRECT_OPERATOR(alias, x);
  return view(x, Op::reshape, layout_of(x));
}

Tensor detach(const Tensor& x) {
  BRAZE_DIRECT_OPERATOR(detach, x);
  return view(x, Op::detach, layout_of(x));
}

Tensor permute(const Tensor& x, const Dims& dims) {
  BRAZE_DIRECT_OPERATOR(permute, x, dims);
  const Layout from = layout_of(x);
  if (!dims.is_all() && dims.listed().size() != from.sizes.size()) {
    reject("[{}] is not an order of the dimensions of shape {}", support::join(dims.listed()), show(from.sizes));
  }
  const std::vector<int> order = wrap_dims(dims, x.dim());
  Layout layout{{}, {}, from.offset};
  for (const int dim : order) {
    layout.sizes.push_back(from.sizes[dim]);
    layout.strides.push_back(from.strides[dim]);
  }
  return view(x, Op::permute, std::move(layout), {.dims = order});
}

Tensor transpose(const Tensor& x, int64_t dim0, int64_t dim1) {
  BRAZE_DIRECT_OPERATOR(transpose, x, dim0, dim1);
  const int first = wrap_dim(dim0, x.dim());
  const int second = wrap_dim(dim1, x.dim());
  std::vector<int> order = wrap_dims(all_dims, x.dim());
  if (first != second) std::swap(order[first], order[second]);
  return permute(x, order);
}

Tensor movedim(const Tensor& x, const Dims& source, const Dims& destination) {
  BRAZE_DIRECT_OPERATOR(movedim, x, source, destination);
  const std::vector<int> from = wrap_dims(source, x.dim());
  const std::vector<int> to = wrap_dims(destination, x.dim());
  if (from.size() != to.size())
    reject("[{}] and [{}] must have one length", support::join(source.listed()), support::join(destination.listed()));
  std::vector<int> order = dims_between(0, x.dim());
  std::erase_if(order, [&](int dim) { return std::ranges::count(from, dim) > 0; });
  for (int dim = 0; dim < x.dim(); ++dim) {
    if (const auto moved = std::ranges::find(to, dim); moved != to.end())
      order.insert(order.begin() + dim, from[moved - to.begin()]);
  }
  return permute(x, order);
}

Tensor unsqueeze(const Tensor& x, int64_t dim) {
  BRAZE_DIRECT_OPERATOR(unsqueeze, x, dim);
  Layout layout = layout_of(x);
  const int at = wrap_dim(dim, x.dim() + 1);
  layout.strides.insert(layout.strides.begin() + at, at < x.dim() ? layout.sizes[at] * layout.strides[at] : 1);
  layout.sizes.insert(layout.sizes.begin() + at, 1);
  return view(x, Op::reshape, std::move(layout));
}

Tensor squeeze(const Tensor& x, const Dims& dims) {
  BRAZE_DIRECT_OPERATOR(squeeze, x, dims);
  std::vector<int> ones = wrap_dims(dims, x.dim());
  std::erase_if(ones, [&](int dim) { return x.size(dim) != 1; });
  return drop(x, ones);
}

Tensor expand(const Tensor& x, const Shape& shape) {
  BRAZE_DIRECT_OPERATOR(expand, x, shape);
  Shape sizes = shape;
  for (int64_t d = -1; d >= -std::min(x.dim(), std::ssize(shape)); --d) {
    if (sizes[d] < 0 && sizes[d] == -1) sizes[d] = x.size(d);
  }
  require_sizes(sizes);
  return spread_to(x, sizes);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  BRAZE_DIRECT_OPERATOR(broadcast_to, x, shape);
  return expand(x, shape);
}

std::vector<Tensor> broadcast_tensors(const std::vector<Tensor>& tensors) {
  BRAZE_DIRECT_OPERATOR(broadcast_tensors, tensors);
  Shape shape;
  for (const Tensor& each : tensors) shape = broadcast_shapes(shape, each.shape());
  std::vector<Tensor> spread;
  spread.reserve(tensors.size());
  for (const Tensor& each : tensors) spread.push_back(spread_to(each, shape));
  return spread;
}

std::vector<Tensor> meshgrid(const std::vector<Tensor>& tensors, const MeshgridOptions& options) {
  BRAZE_DIRECT_OPERATOR(meshgrid, tensors, options);
  if (tensors.empty()) reject("needs at least one tensor");
  const bool swaps = options.indexing == Indexing::xy && tensors.size() > 1;
  std::vector<Tensor> lines;
  for (int d = 0; d < std::ssize(tensors); ++d) {
    require_rank(tensors[d], "tensor", 0, 1);
    require_dtype(tensors[d], "tensor", tensors[0].dtype());
    lines.push_back(along(tensors[d], swaps && d < 2 ? 1 - d : d, std::ssize(tensors)));
  }
  return broadcast_tensors(lines);
}

Tensor slice(const Tensor& x, int64_t dim, const std::optional<Dim>& start, const std::optional<Dim>& end,
             int64_t step) {
  BRAZE_DIRECT_OPERATOR(slice, x, dim, start, end, step);
  require_rank(x, "tensor", 1);
  const int along = wrap_dim(dim, x.dim());
  if (step <= 0) reject("the step must be positive, and is {}. Use `flip` to reverse.", step);
  const Dim size = x.size(along);
  // With no guard, `x[2:]` and `x[:-2]` get sizes that are not known to be equal, which makes a stencil 15 times
  // slower.
  auto is_small = [](const Dim& bound) { return to_expr(bound).is_constant() && std::in_range<int32_t>(show(bound)); };
  const bool is_general = is_small(start.value_or(0)) && is_small(end.value_or(0)) && !takes_shortcut_on(size);
  // No size is this large, and anything larger could overflow when it is compared with a symbolic one.
  static constexpr int64_t beyond = int64_t{1} << 62;
  auto clamped = [&](Dim bound) -> Dim {
    if (show(bound) > beyond || show(bound) < -beyond) bound = std::clamp(static_cast<int64_t>(bound), -beyond, beyond);
    if (is_general) {
      const Dim reach = to_dim(ir::min(std::abs(show(bound)), to_expr(size)));
      return bound < 0 ? size - reach : reach;
    }
    if (bound < 0) return bound + size < 0 ? 0 : bound + size;
    return bound > size ? size : bound;
  };
  const Dim first = start ? clamped(*start) : 0;
  const Dim stop = end ? clamped(*end) : size;
  if (!is_general && stop < first) return run_of(x, along, first, 0, 1);
  const Dim last = is_general ? first + to_dim(ir::max(to_expr(stop - first), 0)) : stop;
  if (step > std::numeric_limits<int32_t>::max() && size < step) {
    return run_of(x, along, first, last > first ? 1 : 0, 1);  // the stride of so long a step could overflow
  }
  return run_of(x, along, first, to_dim(ir::ceildiv(to_expr(last - first), step)), step);
}

Tensor select(const Tensor& x, int64_t dim, const Dim& index) {
  BRAZE_DIRECT_OPERATOR(select, x, dim, index);
  require_rank(x, "tensor", 1);
  const int along = wrap_dim(dim, x.dim());
  const Dim size = x.size(along);
  if (index < 0 ? index + size < 0 : index >= size) {
    reject("index {} is out of bounds for dimension {} of size {}", show(index), along, show(size));
  }
  return drop(run_of(x, along, index < 0 ? index + size : index, 1, 1), {along});
}

Tensor narrow(const Tensor& x, int64_t dim, const Dim& start, const Dim& length) {
  BRAZE_DIRECT_OPERATOR(narrow, x, dim, start, length);
  require_rank(x, "tensor", 1);
  const int axis = wrap_dim(dim, x.dim());
  const Dim first = start < 0 ? start + x.size(axis) : start;
  if (first < 0 || length < 0 || length > x.size(axis) - first) {
    reject("{} elements from {} do not lie in dimension {} of size {}", show(length), show(start), axis,
           show(x.size(axis)));
  }
  return run_of(x, axis, first, length);
}

}  // namespace braze
