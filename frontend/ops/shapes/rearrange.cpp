#include <algorithm>

#include "braze/ops.hpp"
#include "frontend/ops/common/positions.hpp"
#include "frontend/tracing/composite.hpp"

namespace braze {

using namespace frontend;

namespace {

/// Joins them in halves, so that an element passes through a number of selections that grows only with the logarithm.
Tensor join(std::span<const Tensor> pieces, int dim) {
  if (pieces.size() == 1) return copy_of(pieces.front());
  const Tensor front = join(pieces.first(pieces.size() / 2), dim);
  const Tensor back = join(pieces.subspan(pieces.size() / 2), dim);
  return update(surround(front, dim, 0, front.size(dim) + back.size(dim), 0), back, dim, front.size(dim));
}

/// Each slice along `dim` that many times in a row.
Tensor stretch(const Tensor& x, int dim, const Dim& times) {
  const Shape shape = spliced(x.shape(), dim + 1, dim + 1, {times});
  require_sizes(shape);
  return flatten(copy_of(spread_to(unsqueeze(x, dim + 1), shape)), dim, dim + 1);
}

Tensor triangle(const Tensor& x, const Dim& diagonal, Tensor (*keeps)(const Tensor&, const Tensor&)) {
  require_rank(x, "tensor", 2);
  return where(keeps(iota(x.size(-1)) - unsqueeze(iota(x.size(-2)), 1), diagonal), x, false);
}

/// A copy of `x` that is written to through one of its views.
Tensor with_view_replaced(const Tensor& x, const Tensor& source, const std::function<Tensor(const Tensor&)>& view_of) {
  Tensor result = copy_of(x);
  Tensor part = view_of(result);
  require_shape(source, "source", part.shape());
  part.copy_(source);
  return result;
}

/// Shows the last three dimensions as five, reorders those, and joins them to three again.
Tensor shuffle(const Tensor& x, const Shape& digits, const Dims& order, const Shape& sizes) {
  const Tensor moved =
      movedim(reshape(x, spliced(x.shape(), x.dim() - 3, x.dim(), digits)), order, {-5, -4, -3, -2, -1});
  return reshape(copy_of(moved), spliced(x.shape(), x.dim() - 3, x.dim(), sizes));
}

}  // namespace

Tensor cat(const std::vector<Tensor>& tensors, int64_t dim) {
  BRAZE_OPERATOR(cat, tensors, dim);
  if (tensors.empty()) reject("needs at least one tensor");
  for (const Tensor& each : tensors) require_rank(each, "tensor", 1);
  const DType dtype = result_type(tensors);
  // As in PyTorch, a tensor of shape [0] goes with any other.
  const auto model = std::ranges::max_element(tensors, {}, &Tensor::dim);
  const int axis = wrap_dim(dim, model->dim());
  std::vector<Tensor> pieces;
  for (const Tensor& each : tensors) {
    if (each.dim() != model->dim() && each.shape() == Shape{0}) continue;
    Shape expected = model->shape();
    if (each.dim() == model->dim()) expected[axis] = each.size(axis);
    if (each.shape() != expected) {
      reject("the shapes {} and {} must be equal but for dimension {}", show(model->shape()), show(each.shape()), axis);
    }
    pieces.push_back(conform(cast(each, dtype), expected));
  }
  const Tensor whole = join(pieces, axis);
  return marks_composites() ? composite("cat", whole, {pieces.begin(), pieces.end()}, {axis}) : whole;
}

Tensor stack(const std::vector<Tensor>& tensors, int64_t dim) {
  BRAZE_OPERATOR(stack, tensors, dim);
  std::vector<Tensor> slices;
  for (const Tensor& each : tensors) {
    require_shape(each, fmt::format("tensor at position {}", slices.size()), tensors.front().shape());
    slices.push_back(unsqueeze(is_weak(each) ? cast(each, result_type(tensors)) : each, dim));
  }
  return cat(slices, dim);
}

Tensor flip(const Tensor& x, const Dims& dims) {
  BRAZE_OPERATOR(flip, x, dims);
  Tensor flipped = x;
  for (const int dim : wrap_dims(dims, x.dim())) flipped = reversed(flipped, dim);
  return copy_of(flipped);
}

Tensor roll(const Tensor& x, const Shape& shifts, const Dims& dims) {
  BRAZE_OPERATOR(roll, x, shifts, dims);
  if (dims.listed().empty() && shifts.size() == 1) return reshape(roll(flatten(x), shifts, 0), x.shape());
  if (shifts.empty() || shifts.size() != dims.listed().size())
    reject("the shifts {} need one dimension each, and got [{}]", show(shifts), support::join(dims.listed()));
  require_rank(x, "tensor", 1);
  Tensor rolled = x;
  for (int64_t i = 0; i < std::ssize(shifts); ++i) {
    const int dim = wrap_dim(dims.listed()[i], x.dim());
    const Dim size = x.size(dim);
    const Dim wrapped = to_dim(ir::mod(to_expr(shifts[i]), ir::max(to_expr(size), 1)));
    rolled =
        join(std::array{run_of(rolled, dim, size - wrapped, wrapped), run_of(rolled, dim, 0, size - wrapped)}, dim);
  }
  return rolled;
}

Tensor repeat(const Tensor& x, const Shape& counts) {
  BRAZE_OPERATOR(repeat, x, counts);
  if (std::ssize(counts) < x.dim())
    reject("needs a count for each dimension of shape {}, and got {}", show(x.shape()), show(counts));
  require_sizes(counts);
  Shape digits;
  Shape spread;
  Shape sizes;
  for (int64_t d = -std::ssize(counts); d < 0; ++d) {
    const Dim size = d < -x.dim() ? 1 : x.size(d);
    digits = spliced(digits, std::ssize(digits), std::ssize(digits), {1, size});
    spread = spliced(spread, std::ssize(spread), std::ssize(spread), {counts[d], size});
    sizes.push_back(counts[d] * size);
  }
  return reshape(copy_of(expand(reshape(x, digits), spread)), sizes);
}

Tensor tile(const Tensor& x, const Shape& counts) {
  BRAZE_OPERATOR(tile, x, counts);
  return repeat(x, spliced(counts, 0, 0, std::vector<int64_t>(std::max<int64_t>(x.dim() - std::ssize(counts), 0), 1)));
}

Tensor repeat_interleave(const Tensor& x, const Tensor& repeats, std::optional<int64_t> dim,
                         const RepeatInterleaveOptions& options) {
  BRAZE_DIRECT_OPERATOR(repeat_interleave, x, repeats, dim, options);
  const Tensor source = dim ? with_a_dimension(x) : flatten(x);
  const int axis = wrap_dim(dim.value_or(0), source.dim());
  if (repeats.dtype() != i32) require_dtype(repeats, "tensor of repeats", i64);
  require_rank(repeats, "tensor of repeats", 0, 1);
  const std::optional<Dim> times = known_size(repeats);
  if (times && (!options.output_size || *options.output_size == *times * source.size(axis)))
    return stretch(source, axis, *times);

  if (!options.output_size) require_values("Pass `output_size`, or one constant count.");
  const Tensor counts = spread_to(repeats, {source.size(axis)});
  check(counts >= 0, "a count of repeats is negative");
  const Dim total = options.output_size ? *options.output_size : sum(counts).item<int64_t>();
  require_sizes({total});
  check((sum(counts) == total) & all(counts <= total), "the repeats do not add up to the size of the output");
  return take_slices(source, axis, searchsorted(cumsum(counts, 0), iota(total), {.right = true}));
}

Tensor tril(const Tensor& x, const Dim& diagonal) {
  BRAZE_OPERATOR(tril, x, diagonal);
  return triangle(x, diagonal, le);
}

Tensor triu(const Tensor& x, const Dim& diagonal) {
  BRAZE_OPERATOR(triu, x, diagonal);
  return triangle(x, diagonal, ge);
}

Tensor diag_embed(const Tensor& x, int64_t offset, int64_t dim1, int64_t dim2) {
  BRAZE_OPERATOR(diag_embed, x, offset, dim1, dim2);
  require_rank(x, "tensor", 1);
  const Dim margin = offset < 0 ? -Dim(offset) : offset;
  const Tensor columns = pad(x, offset < 0 ? Shape{0, margin} : Shape{margin, 0});
  const Tensor position = iota(columns.size(-1));
  return made_dense(movedim(where(position - unsqueeze(position, 1) == offset, unsqueeze(columns, -2), false), {-2, -1},
                            {dim1, dim2}));
}

Tensor diag(const Tensor& x, int64_t diagonal) {
  BRAZE_OPERATOR(diag, x, diagonal);
  require_rank(x, "tensor", 1, 2);
  return x.dim() == 1 ? diag_embed(x, diagonal) : copy_of(braze::diagonal(x, diagonal));
}

Tensor slice_scatter(const Tensor& x, const Tensor& source, int64_t dim, const std::optional<Dim>& start,
                     const std::optional<Dim>& end, int64_t step) {
  BRAZE_OPERATOR(slice_scatter, x, source, dim, start, end, step);
  return with_view_replaced(x, source, [&](const Tensor& whole) { return slice(whole, dim, start, end, step); });
}

Tensor select_scatter(const Tensor& x, const Tensor& source, int64_t dim, const Dim& index) {
  BRAZE_OPERATOR(select_scatter, x, source, dim, index);
  return with_view_replaced(x, source, [&](const Tensor& whole) { return select(whole, dim, index); });
}

Tensor pixel_shuffle(const Tensor& x, int64_t factor) {
  BRAZE_OPERATOR(pixel_shuffle, x, factor);
  require_rank(x, "tensor", 3);
  const Dim area = Dim(factor) * factor;
  if (factor < 1 || x.size(-3) % area != 0)
    reject("{} channels do not make squares of side {}", show(x.size(-3)), factor);
  const Dim channels = x.size(-3) / area;
  return shuffle(x, {channels, factor, factor, x.size(-2), x.size(-1)}, {-5, -2, -4, -1, -3},
                 {channels, x.size(-2) * factor, x.size(-1) * factor});
}

Tensor pixel_unshuffle(const Tensor& x, int64_t factor) {
  BRAZE_OPERATOR(pixel_unshuffle, x, factor);
  require_rank(x, "tensor", 3);
  if (factor < 1 || x.size(-2) % factor != 0 || x.size(-1) % factor != 0)
    reject("shape {} is not made of squares of side {}", show(x.shape()), factor);
  const Dim height = x.size(-2) / factor;
  const Dim width = x.size(-1) / factor;
  return shuffle(x, {x.size(-3), height, factor, width, factor}, {-5, -3, -1, -4, -2},
                 {x.size(-3) * factor * factor, height, width});
}

}  // namespace braze
