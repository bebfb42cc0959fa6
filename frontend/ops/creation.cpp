#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "braze/ops.hpp"
#include "frontend/ops/common/operands.hpp"
#include "frontend/ops/common/views.hpp"
#include "frontend/tracing/devices.hpp"
#include "frontend/tracing/doubtful_copies.hpp"
#include "runtime/device/devices.hpp"

namespace braze {

using namespace frontend;

namespace {

Sizes exact_sizes(const Shape& shape) {
  require_sizes(shape);
  return to_sizes(shape);
}

double to_double(const detail::RangeBound& bound) {
  const Dim* integer = std::get_if<Dim>(&bound.value);
  return integer != nullptr ? static_cast<double>(static_cast<int64_t>(*integer)) : std::get<double>(bound.value);
}

Tensor integer_range(const Dim& start, const Dim& end, const Dim& step) {
  const Dim direction = step < 0 ? -1 : 1;
  if (step == 0 || (end - start) * direction < 0)
    reject("steps of {} do not lead from {} to {}", show(step), show(start), show(end));
  const Dim count = to_dim(ir::ceildiv(to_expr((end - start) * direction), to_expr(step * direction)));
  require_sizes({count});
  const Tensor steps = known_equal(step, 1) ? iota(count) : iota(count) * step;
  return known_equal(start, 0) ? steps : steps + start;
}

Tensor real_range(double start, double end, double step) {
  const double steps = (end - start) / step;
  if (!std::isfinite(steps) || !std::isfinite(step) || steps < 0)
    reject("steps of {} do not lead from {} to {}", step, start, end);
  const Dim count = ir::Scalar::from_real(std::min(std::ceil(steps), 0x1p62), i64).integer();
  require_sizes({count});
  return iota(count).to(f64) * step + start;
}

Tensor wrap_memory(const void* data, const Shape& shape, DType dtype, const BlobOptions& options, bool is_read_only) {
  const OperatorScope scope("from_blob");
  in_operator_name([&] { runtime::require_device(options.device); });
  if (options.device != cpu && std::bit_cast<uintptr_t>(data) % itemsize(dtype) != 0)
    reject("on a GPU the pointer must be aligned to the {} bytes of {}", itemsize(dtype), to_string(dtype));
  if (detail::is_tracing() && !options.owner) {
    reject(
        "memory with no owner could be gone when the plan runs, which is after the traced function has returned. "
        "Make the tensor outside the function, give it an owner, or copy the values with `tensor`.");
  }
  require_rank(shape.size());
  const Sizes sizes = exact_sizes(shape);
  const std::vector<int64_t> strides = options.strides.empty()
                                           ? ir::evaluate(ir::contiguous_strides({sizes.begin(), sizes.end()}), {})
                                           : options.strides;
  require_strides(shape, strides);
  TensorImpl base(dtype);
  base.memory = {std::bit_cast<std::byte*>(data), {}, {}, options.owner, is_read_only, options.device};
  const std::shared_ptr<TensorImpl> impl = view_of(base, sizes, strides, 0);
  if (data == nullptr && impl->memory.elements() > 0)
    reject("the pointer is null, and the shape {} is not empty", show(shape));
  if (is_checking()) return own_blob(impl);
  return Access::tensor(Trace::current() != nullptr ? Trace::current()->lift(impl) : impl);
}

}  // namespace

Tensor full(const Shape& shape, const Tensor& value, const TensorOptions& options) {
  BRAZE_DIRECT_OPERATOR(full, shape, value, options);
  work_on(options.device);
  require_sizes(shape);
  if (value.dim() != 0)
    reject("the value must be a number or have no dimensions, and has shape {}", show(value.shape()));
  const DType dtype = options.dtype.value_or(default_dtype(value));
  const std::optional<ir::Scalar> number = known_number(value);
  if (is_weak(value)) require_fits(value, dtype);
  if (number && Trace::current() != nullptr) return emit(ir::Op::full, {}, dtype, shape, {.value = number->to(dtype)});
  return copy_of(spread_to(cast(value, dtype), shape));
}

Tensor zeros(const Shape& shape, const TensorOptions& options) {
  BRAZE_DIRECT_OPERATOR(zeros, shape, options);
  return full(shape, 0.0, options);
}

Tensor ones(const Shape& shape, const TensorOptions& options) {
  BRAZE_DIRECT_OPERATOR(ones, shape, options);
  return full(shape, 1.0, options);
}

Tensor empty(const Shape& shape, const TensorOptions& options) {
  BRAZE_DIRECT_OPERATOR(empty, shape, options);
  work_on(options.device);
  if (Trace::current() != nullptr) return zeros(shape, options);
  return Access::tensor(allocate(options.dtype.value_or(f32), exact_sizes(shape), OperatorScope::device()));
}

Tensor empty_strided(const Shape& shape, const std::vector<int64_t>& strides, const TensorOptions& options) {
  BRAZE_DIRECT_OPERATOR(empty_strided, shape, strides, options);
  work_on(options.device);
  require_sizes(shape);
  require_strides(shape, strides);
  return as_strided(empty({elements_reached(shape, strides)}, options), shape, strides);
}

Tensor eye(const Dim& rows, const Dim& columns, const TensorOptions& options) {
  BRAZE_OPERATOR(eye, rows, columns, options);
  work_on(options.device);
  require_sizes({rows, columns});
  return cast(unsqueeze(iota(rows), 1) == iota(columns), options.dtype.value_or(f32));
}

Tensor eye(const Dim& size, const TensorOptions& options) { return eye(size, size, options); }

Tensor scalar_tensor(const Tensor& value, const TensorOptions& options) {
  BRAZE_DIRECT_OPERATOR(scalar_tensor, value, options);
  work_on(options.device);
  const DType dtype = options.dtype.value_or(f32);
  // As in PyTorch, it may overflow a 16-bit float: masks are written with such numbers.
  return cast(full({}, value, {compute_type(dtype)}), dtype);
}

Tensor full_like(const Tensor& x, const Tensor& value, const TensorOptions& options) {
  BRAZE_DIRECT_OPERATOR(full_like, x, value, options);
  work_on(options.device);
  return full(x.shape(), value, {options.dtype.value_or(x.dtype())});
}

Tensor zeros_like(const Tensor& x, const TensorOptions& options) {
  BRAZE_DIRECT_OPERATOR(zeros_like, x, options);
  return full_like(x, 0, options);
}

Tensor ones_like(const Tensor& x, const TensorOptions& options) {
  BRAZE_DIRECT_OPERATOR(ones_like, x, options);
  return full_like(x, 1, options);
}

Tensor empty_like(const Tensor& x, const TensorOptions& options) {
  BRAZE_DIRECT_OPERATOR(empty_like, x, options);
  work_on(options.device);
  return empty(x.shape(), {options.dtype.value_or(x.dtype())});
}

Tensor arange(const detail::RangeBound& start, const detail::RangeBound& end, const detail::RangeBound& step,
              const TensorOptions& options) {
  BRAZE_DIRECT_OPERATOR(arange, start, end, step, options);
  work_on(options.device);
  reject_boolean(options.dtype.value_or(i64));
  reject_complex(options.dtype.value_or(i64));
  const Dim* first = std::get_if<Dim>(&start.value);
  const Dim* last = std::get_if<Dim>(&end.value);
  const Dim* stride = std::get_if<Dim>(&step.value);
  if (first != nullptr && last != nullptr && stride != nullptr)
    return cast(integer_range(*first, *last, *stride), options.dtype.value_or(i64));
  return cast(real_range(to_double(start), to_double(end), to_double(step)), options.dtype.value_or(f32));
}

Tensor arange(const detail::RangeBound& start, const detail::RangeBound& end, const TensorOptions& options) {
  return arange(start, end, 1, options);
}

Tensor arange(const detail::RangeBound& end, const TensorOptions& options) { return arange(0, end, 1, options); }

Tensor linspace(double start, double end, const Dim& steps, const TensorOptions& options) {
  BRAZE_OPERATOR(linspace, start, end, steps, options);
  work_on(options.device);
  const DType dtype = options.dtype.value_or(f32);
  reject_boolean(dtype);
  require_sizes({steps});
  require_fits(start, dtype);
  require_fits(end, dtype);
  if (ir::is_integer(dtype)) std::tie(start, end) = std::pair(std::trunc(start), std::trunc(end));
  // Each half counts from its own end, so that both ends are exact.
  const Tensor position = iota(steps).to(f64);
  const Tensor last = clamp_min(Tensor(steps - 1), 1);
  const Tensor step = (end - start) / last;
  const Tensor from_start = where(position == 0, start, start + position * step);  // alone, it needs no finite step
  return cast(where(position * 2 < last, from_start, end - (last - position) * step), dtype);
}

Tensor logspace(double start, double end, const Dim& steps, const LogspaceOptions& options) {
  BRAZE_OPERATOR(logspace, start, end, steps, options);
  work_on(options.device);
  reject_boolean(options.dtype.value_or(f32));
  if (ir::is_integer(options.dtype.value_or(f32)) && steps != 1)
    std::tie(start, end) = std::pair(std::trunc(start), std::trunc(end));
  return cast(pow(options.base, linspace(start, end, steps, {f64})), options.dtype.value_or(f32));
}

Tensor detail::copy_elements(const void* elements, size_t count, DType dtype, const Shape& shape) {
  const OperatorScope scope("tensor");
  const std::shared_ptr<TensorImpl> impl = allocate(dtype, std::array{static_cast<int64_t>(count)});
  if (count > 0) std::memcpy(impl->memory.data(), elements, count * itemsize(dtype));
  if (is_checking()) return reshape(own_literal(impl), shape);
  return reshape(Trace::current() != nullptr ? Trace::current()->add_constant(impl)
                                             : Access::tensor(impl).to(OperatorScope::device()),
                 shape);
}

Tensor from_blob(void* data, const Shape& shape, DType dtype, const BlobOptions& options) {
  return wrap_memory(data, shape, dtype, options, false);
}

Tensor from_blob(const void* data, const Shape& shape, DType dtype, const BlobOptions& options) {
  return wrap_memory(data, shape, dtype, options, true);
}

Tensor clone(const Tensor& x) {
  BRAZE_DIRECT_OPERATOR(clone, x);
  return is_weak(x) ? weaken(copy_of(x)) : copy_of(x);
}

Tensor contiguous(const Tensor& x) {
  BRAZE_DIRECT_OPERATOR(contiguous, x);
  const Tensor copy = copy_unless(x, [&] { return has_dense_strides(layout_of(x)); });
  return copy.defined() ? copy : x;
}

}  // namespace braze
