#include "frontend/tracing/primitives.hpp"

#include <ranges>
#include "braze/ops/view.hpp"
#include "frontend/tracing/devices.hpp"
#include "frontend/tracing/eager.hpp"
#include "frontend/tracing/traced_views.hpp"
#include "ir/graph/routines.hpp"

namespace braze::frontend {
namespace {

using ir::Op;

bool overlap(const TensorImpl& a, const TensorImpl& b) {
  const auto [a_begin, a_end] = a.memory.extent(a.dtype);
  const auto [b_begin, b_end] = b.memory.extent(b.dtype);
  return a_begin < b_end && b_begin < a_end;
}

/// Whether it does more with complex numbers than to move them, or to put them together and take them apart.
bool computes_on_complex(Op op, std::initializer_list<Tensor> operands, DType dtype, ir::Combine how) {
  if (operands.size() == 0 || op == Op::complex) return false;
  const DType first = resolve(*operands.begin()).dtype;
  if (!is_complex(first) && !is_complex(dtype)) return false;
  if (op == Op::cast) return first != dtype;
  if (op == Op::scatter) return how != ir::Combine::set;
  return ir::find_routine(op) != nullptr || !admits(describe(op).dtypes, is_complex(first) ? first : dtype);
}

}  // namespace

Tensor emit(Op op, std::initializer_list<Tensor> operands, DType dtype, const Shape& shape, ir::Attributes attributes) {
  if (computes_on_complex(op, operands, dtype, attributes.combine))
    return emit_complex(op, operands, dtype, shape, attributes);
  ir::Node node{.op = op, .type = {dtype, to_exprs(shape)}, .attributes = std::move(attributes)};
  if (Trace* trace = Trace::current()) {
    for (const Tensor& operand : operands) node.operands.push_back(read(*trace, *resolve(operand).traced));
    const ir::Value value = trace->add(std::move(node));
    return ir::has_result(op) ? trace->wrap(value) : Tensor();
  }
  detail::SmallVector<const TensorImpl*, 3> impls;
  for (const Tensor& operand : operands) impls.push_back(&resolve(operand));
  return Access::tensor(run_at_once(std::move(node), impls));
}

Tensor map(Op op, std::initializer_list<Tensor> operands) {
  const Tensor& last = *std::rbegin(operands);
  const DType dtype = category(op) == ir::Category::comparison ? boolean : last.dtype();
  return emit(op, operands, dtype, last.shape());
}

Tensor cast(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (const std::optional<ir::Scalar> number = known_number(x)) return scalar(number->to(dtype));
  return emit(Op::cast, {x}, dtype, x.shape());
}

Tensor iota(const Dim& count, DType dtype) { return emit(Op::iota, {}, dtype, {count}); }

Tensor reduce(ir::Combine how, const Tensor& x, const std::vector<int>& dims, bool keepdim) {
  Shape kept = x.shape();
  Shape dropped = kept;
  for (const int dim : std::views::reverse(dims)) {
    kept[dim] = 1;
    dropped.erase(dropped.begin() + dim);
  }
  const Tensor result = emit(Op::reduce, {x}, x.dtype(), dropped, {.combine = how, .dims = dims});
  return keepdim ? view(result, Op::reshape, Layout::contiguous(kept)) : result;
}

Tensor scan(ir::Combine how, const Tensor& x, int dim) {
  return x.dim() == 0 ? copy_of(x) : emit(Op::scan, {x}, x.dtype(), x.shape(), {.combine = how, .dim = dim});
}

Tensor update(const Tensor& x, const Tensor& piece, int dim, const Dim& start) {
  return emit(Op::update, {x, piece}, x.dtype(), x.shape(), {.dim = dim, .start = to_expr(start)});
}

Tensor contract(const Tensor& left, const Tensor& right, int batch, int summed) {
  const Shape from_left = left.shape();
  Shape from_right = right.shape();
  std::copy_n(from_left.begin(), batch, from_right.begin());
  std::copy_n(from_left.end() - summed, summed, from_right.begin() + batch);
  std::vector<Dim> shape(from_left.begin(), from_left.end() - summed);
  shape.insert(shape.end(), from_right.begin() + batch + summed, from_right.end());
  return emit(Op::contract, {left, conform(right, from_right)}, left.dtype(), shape,
              {.batch = batch, .summed = summed});
}

Sparsity Sparsity::transposed() const { return {-triangle, block, block > 0 ? transpose(states, -1, -2) : Tensor()}; }

Tensor multiply_matrices(Op op, const Tensor& left, const Tensor& right, const Sparsity& sparsity) {
  Shape shape = left.shape();
  Shape from_right = shape;
  from_right[-2] = shape[-1];
  from_right[-1] = shape[-1] = right.size(-1);
  const ir::Attributes attributes{.triangle = sparsity.triangle, .block = sparsity.block};
  if (sparsity.block == 0) return emit(op, {left, conform(right, from_right)}, left.dtype(), shape, attributes);
  const Tensor states = conform(sparsity.states, op == Op::scores ? shape : left.shape());
  return emit(op, {left, conform(right, from_right), states}, left.dtype(), shape, attributes);
}

Tensor scalar(ir::Scalar value, bool is_weak) {
  if (Trace* trace = Trace::current()) {
    return trace->wrap(trace->add({.op = Op::full, .type = {value.dtype()}, .attributes = {.value = value}}), is_weak);
  }
  const bool has_parts = is_complex(value.dtype());
  std::shared_ptr<TensorImpl> impl = has_parts ? allocate(value.dtype(), {}) : allocate_number(value);
  if (has_parts) {
    const DType part = ir::real_type(value.dtype());
    value.to(part).store(impl->memory.address);
    ir::Scalar().to(part).store(impl->memory.address + itemsize(part));
  }
  impl->is_weak = is_weak;
  return Access::tensor(std::move(impl));
}

std::optional<ir::Scalar> known_number(const Tensor& x) {
  const TensorImpl& impl = resolve(x);
  if (!impl.is_weak || is_complex(impl.dtype)) return std::nullopt;
  if (!impl.traced) return ir::Scalar::load(on_cpu(x)->memory.data(), impl.dtype);
  Trace& trace = *Trace::current();
  const ir::Node& node = trace.graph()[read(trace, *impl.traced)];
  return node.op == Op::full ? std::optional(node.attributes.value) : std::nullopt;
}

std::optional<Dim> known_size(const Tensor& x) {
  if (const std::optional<ir::Scalar> number = known_number(x)) return number->to(i64).integer();
  const TensorImpl& impl = resolve(x);
  if (!impl.is_weak || !impl.traced) return std::nullopt;
  Trace& trace = *Trace::current();
  const ir::Node& node = trace.graph()[read(trace, *impl.traced)];
  return node.op == Op::size ? std::optional(to_dim(node.attributes.size)) : std::nullopt;
}

bool is_weak(const Tensor& x) { return resolve(x).is_weak; }

Tensor weaken(Tensor x) {
  resolve(x).is_weak = true;
  return x;
}

DType default_dtype(const Tensor& x) {
  if (!is_weak(x) || !ir::is_inexact(x.dtype())) return x.dtype();
  return is_complex(x.dtype()) ? c64 : f32;
}

Tensor view(const Tensor& x, Op op, Layout layout, ir::Attributes attributes) {
  const TensorImpl& impl = resolve(x);
  const DType other = is_complex(impl.dtype) ? ir::real_type(impl.dtype) : ir::complex_type(impl.dtype);
  const DType dtype = op == Op::reinterpret ? other : impl.dtype;
  if (!impl.traced) {
    return Access::tensor(
        view_of(impl, to_sizes(layout.sizes), to_sizes(layout.strides), static_cast<int64_t>(layout.offset), dtype));
  }
  Trace& trace = *Trace::current();
  ir::Node node{.op = op,
                .type = {dtype, to_exprs(layout.sizes)},
                .attributes = std::move(attributes),
                .origin = std::string(OperatorScope::current())};
  const ir::Value source = read(trace, *impl.traced);
  TracedView derived = *impl.traced;
  derived.steps.push_back(std::make_shared<const ir::Node>(node));
  derived.layout = std::move(layout);
  node.operands = {source};
  derived.value = trace.add(std::move(node));
  return trace.make_tensor(dtype, false, std::move(derived));
}

Tensor reinterpreted(const Tensor& x) {
  Layout layout = layout_of(x);
  const bool splits = is_complex(x.dtype());
  auto rescale = [&](Dim& distance) { distance = splits ? distance * 2 : to_dim(ir::floordiv(to_expr(distance), 2)); };
  std::ranges::for_each(layout.strides, rescale);
  rescale(layout.offset);
  splits ? layout.sizes.push_back(2) : layout.sizes.pop_back();
  splits ? layout.strides.push_back(1) : layout.strides.pop_back();
  return view(x, Op::reinterpret, std::move(layout));
}

Tensor conform(const Tensor& x, const Shape& shape) {
  if (Trace::current() == nullptr) return x;
  Layout layout = layout_of(x);
  if (to_exprs(layout.sizes) == to_exprs(shape)) return x;
  layout.sizes = shape;
  return view(x, Op::reshape, std::move(layout));
}

Tensor copy_of(const Tensor& x) {
  const TensorImpl& impl = resolve(x);
  if (impl.traced) return Trace::current()->wrap(read(*Trace::current(), *impl.traced));
  return emit(Op::cast, {x}, impl.dtype, x.shape());
}

void require_writable(const Tensor& x) {
  const TensorImpl& impl = resolve(x);
  const Layout layout = layout_of(x);
  if (impl.traced ? impl.traced->is_read_only : impl.memory.is_read_only) {
    reject("the tensor is read-only, since it was made from a const pointer. Write to a clone of it.");
  }
  const Layout dense = Layout::contiguous(layout.sizes);
  const UnlessEmpty any_strides_serve(layout.sizes);
  for (int64_t d = 0; d < std::ssize(layout.sizes); ++d) {
    if (!known_equal(layout.strides[d], dense.strides[d]) && layout.strides[d] == 0 && layout.sizes[d] > 1 &&
        product(layout.sizes) != 0) {
      reject("several elements of the tensor share one place in memory (shape {}, strides {}). Write to a clone of it.",
             show(layout.sizes), show(layout.strides));
    }
  }
}

void assign(const Tensor& destination, const Tensor& value) {
  TensorImpl& impl = resolve(destination);
  require_writable(destination);
  if (Trace* trace = Trace::current()) {
    // Bodies take the value of an outside number for a constant.
    if (impl.is_weak && impl.traced->body != trace->nesting().innermost())
      reject("a branch, a loop, a region or vmap cannot write to an outside number. Make it a tensor with `full`.");
    if (impl.is_weak) ++impl.reassignments;
    write(*trace, *impl.traced, read(*trace, *resolve(value).traced));
  } else {
    const TensorImpl& given = resolve(value);
    const bool is_number = given.memory.device == cpu && is_single(given);
    const Tensor source = overlap(impl, given) ? copy_of(value) : value;
    emit(Op::write, {destination, is_number && !overlap(impl, given) ? source : source.to(impl.memory.device)},
         impl.dtype, {});
  }
}

void check_index(const Tensor& index, const Dim& size, const Dim& lowest) {
  emit(Op::check_index, {index}, f32, {}, {.start = to_expr(lowest), .size = to_expr(size)});
}

void check(const Tensor& condition, std::string otherwise) {
  emit(Op::check, {condition}, f32, {}, {.message = std::move(otherwise)});
}

}  // namespace braze::frontend
