#include "braze/ops.hpp"
#include "frontend/ops/common/operands.hpp"
#include "frontend/ops/common/positions.hpp"

namespace braze {

using namespace frontend;
using ir::Combine;

namespace {

/// Whether `index` fits inside `x` in every dimension but `except`. If not, an index with no elements is let through,
/// as in PyTorch, and any other is rejected.
bool fits(const Tensor& index, const Tensor& x, std::string_view role, int except = -1) {
  bool inside = index.dim() == x.dim();
  for (int d = 0; inside && d < x.dim(); ++d) inside = d == except || index.size(d) <= x.size(d);
  if (!inside && index.numel() != 0) {
    reject("the index of shape {} needs as many dimensions as the {} of shape {}, and no larger sizes{}",
           show(index.shape()), role, show(x.shape()), except < 0 ? "" : fmt::format(" but for dimension {}", except));
  }
  return inside;
}

/// `x` with the sizes of `model` wherever the two are equal, so that the graph can see that they are.
Tensor match_sizes(const Tensor& x, const Tensor& model, int except) {
  Shape shape = x.shape();
  for (int d = 0; d < x.dim(); ++d) {
    if (d != except && show(shape[d]) == show(model.size(d)) && shape[d] == model.size(d)) shape[d] = model.size(d);
  }
  return conform(x, shape);
}

/// The part of `source` that `index` covers.
Tensor covered_by(const Tensor& index, Tensor source) {
  for (int d = 0; d < index.dim(); ++d) {
    if (!known_equal(source.size(d), index.size(d))) source = slice(source, d, 0, index.size(d));
  }
  return conform(source, index.shape());
}

Tensor scatter_with(Combine how, const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  const int axis = wrap_dim(dim, x.dim());
  require_index(index);
  if (!is_weak(source) && source.dtype() != x.dtype()) {
    reject("the source is {}, and must be {} like the tensor", to_string(source.dtype()), to_string(x.dtype()));
  }
  const Tensor base = with_a_dimension(x);
  Tensor positions = with_a_dimension(index);
  const Tensor values = is_weak(source) ? full(positions.shape(), source, {x.dtype()}) : with_a_dimension(source);
  if (!fits(positions, base, "tensor", axis) || !fits(positions, values, "source")) return copy_of(x);
  positions = match_sizes(positions, base, axis);
  check_index(positions, base.size(axis));

  const Tensor result = scatter_at(how, base, axis, positions, covered_by(positions, values));
  return x.dim() == 0 ? squeeze(result) : result;
}

void require_list(const Tensor& index, const Tensor& x) {
  require_index(index);
  if (index.dim() > 1 || (x.dim() == 0 && index.numel() != 1)) {
    reject("an index of shape {} is not a list of positions in shape {}", show(index.shape()), show(x.shape()));
  }
}

Tensor with_slices(Combine how, const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  const int axis = wrap_dim(dim, x.dim());
  require_list(index, x);
  require_dtype(source, "source", x.dtype());
  const Tensor base = with_a_dimension(x);
  require_shape(with_a_dimension(source), "source", spliced(base.shape(), axis, axis + 1, {index.numel()}));
  check_index(index, base.size(axis));
  return reshape(put_slices(how, base, axis, with_a_dimension(index), source), x.shape());
}

Combine to_combine(Reduce reduce) {
  if (reduce == Reduce::amax || reduce == Reduce::amin) return reduce == Reduce::amax ? Combine::max : Combine::min;
  return reduce == Reduce::prod ? Combine::mul : Combine::add;
}

}  // namespace

Tensor gather(const Tensor& x, int64_t dim, const Tensor& index) {
  BRAZE_OPERATOR(gather, x, dim, index);
  const int axis = wrap_dim(dim, x.dim());
  require_index(index);
  const Tensor source = with_a_dimension(x);
  const Tensor positions = with_a_dimension(index);
  if (!fits(positions, source, "tensor", axis)) return empty(index.shape(), {x.dtype()});
  check_index(positions, source.size(axis));
  const Tensor result = gather_at(source, axis, positions);
  return index.dim() == 0 ? squeeze(result) : result;
}

Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index) {
  BRAZE_OPERATOR(index_select, x, dim, index);
  const int axis = wrap_dim(dim, x.dim());
  require_list(index, x);
  if (x.dim() == 0) return gather(x, 0, squeeze(index));
  check_index(index, x.size(axis));
  return take_slices(x, axis, with_a_dimension(index));
}

Tensor take_along_dim(const Tensor& x, const Tensor& index, int64_t dim) {
  BRAZE_OPERATOR(take_along_dim, x, index, dim);
  require_rank(index, "index", x.dim(), x.dim());
  const int axis = wrap_dim(dim, x.dim());
  if (x.dim() == 0) return take(x, index);
  auto with_size = [&](const Shape& shape, const Dim& size) { return spliced(shape, axis, axis + 1, {size}); };
  const Shape common = broadcast_shapes(with_size(x.shape(), 1), with_size(index.shape(), 1));
  const Tensor positions = spread_to(wrap_positions(index, x.size(axis)), with_size(common, index.size(axis)));
  return gather_at(spread_to(x, with_size(common, x.size(axis))), axis, positions);
}

Tensor take(const Tensor& x, const Tensor& index) {
  BRAZE_OPERATOR(take, x, index);
  return take_slices(flatten(x), 0, wrap_positions(index, x.numel()));
}

Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  BRAZE_OPERATOR(scatter, x, dim, index, source);
  return scatter_with(Combine::set, x, dim, index, source);
}

Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  BRAZE_OPERATOR(scatter_add, x, dim, index, source);
  return scatter_with(Combine::add, x, dim, index, source);
}

Tensor scatter_reduce(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source, Reduce reduce,
                      const ScatterReduceOptions& options) {
  BRAZE_OPERATOR(scatter_reduce, x, dim, index, source, reduce, options);
  if (reduce == Reduce::mean) reject_boolean(x.dtype());
  const Combine how = to_combine(reduce);
  const Tensor start = options.include_self ? x : scatter(x, dim, index, scalar(ir::identity(how, x.dtype()), true));
  Tensor combined = scatter_with(how, start, dim, index, source);
  if (reduce != Reduce::mean) return combined;
  const Tensor counts = clamp_min(scatter_add(full(x.shape(), options.include_self ? 1 : 0), dim, index, 1), 1);
  return cast(ir::is_inexact(x.dtype()) ? to_compute_type(combined) / counts : floor_divide(combined, counts),
              x.dtype());
}

Tensor index_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source, const AddOptions& options) {
  BRAZE_OPERATOR(index_add, x, dim, index, source, options);
  return with_slices(Combine::add, x, dim, index, scaled(source, options.alpha));
}

Tensor index_copy(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  BRAZE_OPERATOR(index_copy, x, dim, index, source);
  return with_slices(Combine::set, x, dim, index, source);
}

Tensor index_fill(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& value) {
  BRAZE_OPERATOR(index_fill, x, dim, index, value);
  const int axis = wrap_dim(dim, x.dim());
  require_rank(index, "index", 0, 1);
  const Dim size = with_a_dimension(x).size(axis);
  const Tensor is_named = put_slices(Combine::set, zeros({size}, {boolean}), 0, wrap_positions(index, size), true);
  return masked_fill(x, along(is_named, axis, x.dim()), value);
}

Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source) {
  BRAZE_OPERATOR(masked_scatter, x, mask, source);
  require_dtype(mask, "mask", boolean);
  require_dtype(source, "source", x.dtype());
  const Tensor spread = spread_to(mask, broadcast_shapes(x.shape(), mask.shape()));
  check(sum(spread) <= source.numel(), "the mask selects more elements than the source has");
  return where(spread,
               take_slices(flatten(source), 0, reshape(cumsum(flatten(made_dense(spread)), 0) - 1, spread.shape())), x);
}

Tensor one_hot(const Tensor& labels, const Dim& num_classes) {
  BRAZE_DIRECT_OPERATOR(one_hot, labels, num_classes);
  require_index(labels);
  Shape shape = labels.shape();
  shape.push_back(num_classes);
  if (num_classes < 0 && num_classes == -1) {
    if (Trace::current() != nullptr) {
      reject(
          "num_classes = -1 depends on the values in `labels`, which are unknown while tracing. Pass the class count.");
    }
    if (labels.numel() == 0)
      reject("num_classes cannot be taken from labels of shape {}. Pass the class count.", show(labels.shape()));
    shape.back() = Dim(std::max<int64_t>(amax(labels).item<int64_t>(), 0)) + 1;
  }
  require_sizes(shape);
  return scatter(spread_to(zeros({}, {i64}), shape), -1, unsqueeze(labels, -1), 1);
}

}  // namespace braze
