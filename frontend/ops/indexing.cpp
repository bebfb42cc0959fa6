#include "braze/ops/indexing.hpp"

#include "braze/ops/creation.hpp"
#include "braze/ops/reduction.hpp"
#include "braze/ops/view.hpp"
#include "frontend/operands.hpp"

namespace braze {

using namespace frontend;
using ir::Combine;
using ir::Op;

namespace {

void require_index(const Tensor& index) {
  if (!admits(ir::DTypes::index, index.dtype()))
    reject("the index must be i64 or i32, and is {}", to_string(index.dtype()));
}

/// Indexing treats a tensor with no dimensions as having one of size 1.
Tensor with_a_dimension(const Tensor& x) { return x.dim() == 0 ? unsqueeze(x, 0) : x; }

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
  const int along = wrap_dim(dim, x.dim());
  require_index(index);
  if (!is_weak(source) && source.dtype() != x.dtype()) {
    reject("the source is {}, and must be {} like the tensor", to_string(source.dtype()), to_string(x.dtype()));
  }
  const Tensor base = with_a_dimension(x);
  Tensor positions = with_a_dimension(index);
  const Tensor values = is_weak(source) ? full(positions.shape(), source, {x.dtype()}) : with_a_dimension(source);
  if (!fits(positions, base, "tensor", along) || !fits(positions, values, "source")) return copy_of(x);
  positions = match_sizes(positions, base, along);
  check_index(positions, base.size(along));

  const DType dtype = how == Combine::set ? x.dtype() : compute_type(x.dtype());
  if (how == Combine::add && dtype == boolean) how = Combine::max;
  const Tensor result = emit(Op::scatter, {cast(base, dtype), positions, cast(covered_by(positions, values), dtype)},
                             dtype, base.shape(), {.combine = how, .dim = along});
  return cast(x.dim() == 0 ? squeeze(result) : result, x.dtype());
}

}  // namespace

Tensor gather(const Tensor& x, int64_t dim, const Tensor& index) {
  const OperatorScope scope("gather");
  const int along = wrap_dim(dim, x.dim());
  require_index(index);
  const Tensor source = with_a_dimension(x);
  const Tensor positions = with_a_dimension(index);
  if (!fits(positions, source, "tensor", along)) return empty(index.shape(), {x.dtype()});
  check_index(positions, source.size(along));
  const Tensor result = emit(Op::gather, {source, positions}, x.dtype(), positions.shape(), {.dim = along});
  return index.dim() == 0 ? squeeze(result) : result;
}

Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index) {
  const OperatorScope scope("index_select");
  const int along = wrap_dim(dim, x.dim());
  require_index(index);
  if (index.dim() > 1 || (x.dim() == 0 && index.numel() != 1)) {
    reject("an index of shape {} is not a list of positions in shape {}", show(index.shape()), show(x.shape()));
  }
  if (x.dim() == 0) return gather(x, 0, squeeze(index));
  check_index(index, x.size(along));
  Shape shape = x.shape();
  Shape list(std::vector<int64_t>(x.dim(), 1));
  shape[along] = list[along] = index.numel();
  return emit(Op::gather, {x, broadcast_to(reshape(index, list), shape)}, x.dtype(), shape, {.dim = along});
}

Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  const OperatorScope scope("scatter");
  return scatter_with(Combine::set, x, dim, index, source);
}

Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  const OperatorScope scope("scatter_add");
  return scatter_with(Combine::add, x, dim, index, source);
}

Tensor one_hot(const Tensor& labels, const Dim& num_classes) {
  const OperatorScope scope("one_hot");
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
  return scatter(broadcast_to(zeros({}, {i64}), shape), -1, unsqueeze(labels, -1), 1);
}

}  // namespace braze
