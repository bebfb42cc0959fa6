#include "braze/tensor.hpp"

#include <cstring>

#include "braze/detail/differentiation.hpp"
#include "frontend/devices.hpp"
#include "frontend/fields.hpp"
#include "frontend/operands.hpp"

namespace braze {

using namespace frontend;

namespace {

const TensorImpl& readable(const Tensor& tensor) {
  const TensorImpl& impl = resolve(tensor);
  if (impl.traced) {
    reject(
        "the values of a tensor are unknown while tracing, so they cannot be read. Return the tensor and read it "
        "outside the jitted function, or choose between values with `where`.");
  }
  return impl;
}

}  // namespace

Tensor Tensor::weak_real(double number) { return scalar(ir::Scalar::from_real(number, f64), true); }

Tensor Tensor::weak_integer(int64_t number, DType dtype) {
  return scalar(ir::Scalar::from_integer(number, dtype), true);
}

Tensor::Tensor(const Dim& number) {
  const ir::Expr expr = to_expr(number);
  *this =
      expr.is_constant() ? weak_integer(expr.constant(), i64) : weaken(emit(ir::Op::size, {}, i64, {}, {.size = expr}));
}

// In a trace, a copy of a real tensor is its traced stand-in, so only outside variables hold real ones.
Tensor::Tensor(const Tensor& other) : impl_(other.impl_) {
  if (size_t* counter = copy_counter()) {
    *counter += defined() ? 1 : 0;
  } else if (Trace* trace = Trace::current()) {
    impl_ = trace->copy_handle(impl_);
  }
}

// A captured tensor is copied and not moved. Its variable then still holds it when it is next assigned to, as in
// std::swap, and that is the moment at which plans learn of the change.
Tensor::Tensor(Tensor&& other) noexcept {
  if (other.impl_ && (other.impl_->is_captured || (!other.impl_->traced && Trace::current() != nullptr))) {
    impl_ = Tensor(std::as_const(other)).impl_;
  } else {
    impl_ = std::move(other.impl_);
  }
}

Tensor& Tensor::operator=(Tensor other) & noexcept {
  if (impl_ && Trace::current() != nullptr && !Trace::current()->allows_assignment_over(*impl_)) return *this;
  // Outside a trace no code of the user's runs within an operator, which assigns only to its own copies of handles.
  if (impl_ && impl_ != other.impl_ && impl_->is_captured && (impl_->traced || OperatorScope::current().empty()))
    ++impl_->reassignments;
  impl_.swap(other.impl_);
  return *this;
}

void detail::replace_copy(Tensor& copy, const Tensor& value, const Tensor* original) {
  if (&copy == original && Access::impl(copy) != Access::impl(value))
    ir::fail("a tree of references, as from std::tie, cannot hold new tensors. Pass a std::tuple of the same.");
  const OperatorScope scope("tree_map");
  copy = value;
}

void detail::inherit_unused_mark(const Tensor& derived, const Tensor& source) {
  if (derived.defined() && is_marked_unused(source)) resolve(derived).is_unused_gradient = true;
}

DType Tensor::dtype() const { return resolve(*this).dtype; }

int64_t Tensor::dim() const {
  const TensorImpl& impl = resolve(*this);
  return impl.traced ? std::ssize(impl.traced->layout.sizes) : std::ssize(impl.memory.sizes);
}

Shape Tensor::shape() const {
  const TensorImpl& impl = resolve(*this);
  return impl.traced ? impl.traced->layout.sizes : Shape(impl.memory.sizes);
}

Dim Tensor::size(int64_t dim) const {
  const OperatorScope scope("size");
  return shape()[dim];
}

Dim Tensor::numel() const { return product(shape()); }

std::vector<int64_t> Tensor::strides() const {
  std::vector<int64_t> numbers;
  for (const Dim& stride : layout_of(*this).strides) numbers.push_back(static_cast<int64_t>(stride));
  return numbers;
}

bool Tensor::is_contiguous() const { return has_dense_strides(layout_of(*this)) || numel() == 0; }

Tensor Tensor::to(DType dtype) const {
  const OperatorScope scope("to");
  return is_weak(*this) ? copy_of(cast(*this, dtype)) : cast(*this, dtype);
}

size_t Tensor::count(const char* method) const {
  const OperatorScope scope(method);
  return readable(*this).memory.elements();
}

void Tensor::read(const char* method, void* destination, DType dtype, size_t elements) const {
  const OperatorScope scope(method);
  if (std::cmp_not_equal(readable(*this).memory.elements(), elements))
    reject("the tensor has shape {}, and must have one element", show(shape()));
  const std::shared_ptr<TensorImpl> held = on_cpu(*this);
  const TensorImpl& impl = *held;
  const Memory& memory = impl.memory;
  if (elements > 0 && dtype == impl.dtype && dtype != boolean && memory.is_contiguous()) {
    std::memcpy(destination, memory.data, elements * itemsize(dtype));
    return;
  }
  Sizes index(memory.sizes.size());
  int64_t offset = 0;
  for (size_t i = 0; i < elements; ++i) {
    const auto value = ir::Scalar::load(memory.data + offset * itemsize(impl.dtype), impl.dtype);
    value.to(dtype).store(static_cast<std::byte*>(destination) + i * itemsize(dtype));
    for (size_t d = index.size(); d-- > 0;) {
      offset += memory.strides[d];
      if (++index[d] < memory.sizes[d]) break;
      offset -= std::exchange(index[d], 0) * memory.strides[d];
    }
  }
}

void* Tensor::address(const DType* expected, bool writable) const {
  const OperatorScope scope("data_ptr");
  const TensorImpl& impl = readable(*this);
  if (expected != nullptr && *expected != impl.dtype) {
    reject("the tensor holds {}, and a pointer to {} was asked for", to_string(impl.dtype), to_string(*expected));
  }
  if (writable && impl.memory.is_read_only) reject("the tensor is read-only. Ask for data_ptr<const T>().");
  return impl.memory.data;
}

}  // namespace braze
