#include "braze/tensor.hpp"

#include <cstring>

#include <unordered_map>
#include "braze/detail/differentiation.hpp"
#include "braze/ops/complex.hpp"
#include "frontend/jit/checking/checked_call.hpp"
#include "frontend/ops/common/operands.hpp"
#include "frontend/tracing/devices.hpp"
#include "frontend/tracing/doubtful_copies.hpp"

namespace braze {

using namespace frontend;

namespace {

const TensorImpl& readable(const Tensor& tensor) {
  if (tensor.defined() && detail::is_tracing()) {
    reject(
        "the values of a tensor are unknown while tracing, so they cannot be read. Return the tensor and read it "
        "outside the jitted function, or choose between values with `where`.");
  }
  return resolve(tensor);
}

Tensor weak_scalar(ir::Scalar value) { return is_checking() ? mode().call->number(value) : scalar(value, true); }

/// Whether a move has to leave its source as it is, since that may be a variable outside the function or the body.
bool must_be_copied(const TensorImpl& impl) {
  if (is_own_proxy(impl)) return false;
  const Mode& present = mode();
  if (present.call != nullptr) return CheckedCall::is_outside(impl);
  // Its variable then still holds it when it is next assigned to, as in std::swap, and that is when plans learn of it.
  return impl.is_captured || (present.trace != nullptr && !impl.traced);
}

}  // namespace

Tensor Tensor::weak_real(double number) { return weak_scalar(ir::Scalar::from_real(number, f64)); }

Tensor Tensor::weak_complex(const Tensor& real, const Tensor& imag) { return complex(real, imag); }

Tensor Tensor::weak_integer(int64_t number, DType dtype) {
  return weak_scalar(ir::Scalar::from_integer(number, dtype));
}

Tensor::Tensor(const Dim& number) {
  if (is_checking() && mode().call->knows(number)) {
    *this = enter("", [](const Dim& size) { return Tensor(size); }, number);
    return;
  }
  const ir::Expr expr = to_expr(number);
  *this =
      expr.is_constant() ? weak_integer(expr.constant(), i64) : weaken(emit(ir::Op::size, {}, i64, {}, {.size = expr}));
}

// In a trace or a checked call, a copy of a real tensor is a placeholder, so only outside variables hold real ones.
Tensor::Tensor(const Tensor& other) {
  if (!other.impl_) return;
  const Mode& present = mode();
  if (present.copies != nullptr) {
    ++*present.copies;
    impl_ = other.impl_;
  } else if (present.call != nullptr && CheckedCall::is_outside(*other.impl_)) {
    impl_ = present.call->copy_handle(other);
  } else {
    impl_ = present.trace != nullptr ? present.trace->copy_handle(other.impl_) : other.impl_;
  }
}

Tensor::Tensor(Tensor&& other) noexcept
    : impl_(other.impl_ && must_be_copied(*other.impl_) ? Tensor(std::as_const(other)).impl_ : std::move(other.impl_)) {
}

Tensor& Tensor::operator=(Tensor other) & noexcept {
  if (impl_ && !is_own_proxy(*impl_)) {
    const Mode& present = mode();
    if (present.call != nullptr && !present.call->allows_assignment_over(*this)) return *this;
    if (present.trace != nullptr && !present.trace->allows_assignment_over(*impl_)) return *this;
    // Outside a trace no code of the user's runs within an operator, which assigns only to its own copies of handles.
    if (impl_ != other.impl_ && impl_->is_captured && (impl_->traced || OperatorScope::current().empty()))
      ++impl_->reassignments;
  }
  impl_.swap(other.impl_);
  return *this;
}

void detail::replace_copy(Tensor& copy, const Tensor& value, const Tensor* original) {
  if (&copy == original && !are_the_same_handle(copy, value))
    fail("a tree of references, as from std::tie, cannot hold new tensors. Pass a std::tuple of the same.");
  if (&copy != original) Access::rebind(copy, Access::impl(Tensor(value)));
}

void detail::inherit_gradient_mark(const Tensor& derived, const Tensor& source) {
  if (!derived.defined() || !source.defined()) return;
  BRAZE_DOOR(direct, "tree_map", inherit_gradient_mark, derived, source);
  GradientMark& mark = resolve(derived).gradient;
  const GradientMark given = mark_of(source);
  mark.is_unused |= given.is_unused;
  if (given.tie != 0) mark = {mark.is_unused, given.tie, given.distance};
}

std::vector<int> detail::find_ties(const Tensors& leaves) {
  std::unordered_map<const TensorImpl*, const TensorImpl*> reals;
  if (Trace* trace = Trace::current()) {
    for (const Input& input : trace->inputs()) reals.emplace(Access::impl(input.traced).get(), input.impl.get());
  }
  std::unordered_map<const TensorImpl*, int> firsts;
  std::vector<int> owners;
  for (const Tensor& leaf : leaves) {
    const TensorImpl* impl = is_checking() ? mode().call->real_behind(leaf) : Access::impl(leaf).get();
    if (const auto real = reals.find(impl); real != reals.end()) impl = real->second;
    const auto place = static_cast<int>(owners.size());
    owners.push_back(impl == nullptr ? place : firsts.emplace(impl, place).first->second);
  }
  return owners;
}

DType Tensor::dtype() const {
  if (is_checking()) return enter("dtype", [](const Tensor& x) { return x.dtype(); }, *this);
  return resolve(*this).dtype;
}

int64_t Tensor::dim() const {
  if (is_checking()) return enter("dim", [](const Tensor& x) { return x.dim(); }, *this);
  const TensorImpl& impl = resolve(*this);
  return impl.traced ? std::ssize(impl.traced->layout.sizes) : std::ssize(impl.memory.sizes);
}

Shape Tensor::shape() const {
  if (is_checking()) return enter("shape", [](const Tensor& x) { return x.shape(); }, *this);
  const TensorImpl& impl = resolve(*this);
  return impl.traced ? impl.traced->layout.sizes : Shape(impl.memory.sizes);
}

Dim Tensor::size(int64_t dim) const {
  if (is_checking()) return enter("size", [](const Tensor& x, const int64_t& d) { return x.size(d); }, *this, dim);
  const OperatorScope scope("size");
  return shape()[dim];
}

Dim Tensor::numel() const {
  if (is_checking()) return enter("numel", [](const Tensor& x) { return x.numel(); }, *this);
  return product(shape());
}

std::vector<int64_t> Tensor::strides() const {
  if (is_checking()) return enter("strides", [](const Tensor& x) { return x.strides(); }, *this);
  before_reading_strides(*this);
  std::vector<int64_t> numbers;
  for (const Dim& stride : layout_of(*this).strides) numbers.push_back(static_cast<int64_t>(stride));
  return numbers;
}

bool Tensor::is_contiguous() const {
  if (is_checking()) return enter("is_contiguous", [](const Tensor& x) { return x.is_contiguous(); }, *this);
  before_reading_strides(*this);
  return has_dense_strides(layout_of(*this)) || numel() == 0;
}

Tensor Tensor::to(DType dtype) const {
  if (is_outermost()) return enter("to", [](const Tensor& x, const DType& as) { return x.to(as); }, *this, dtype);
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
  if (elements == 0) return;
  if (dtype == impl.dtype && dtype != boolean && memory.is_contiguous()) {
    std::memcpy(destination, memory.data(), elements * itemsize(dtype));
    return;
  }
  if (is_complex(dtype) || is_complex(impl.dtype))
    return copy_of(cast(*this, dtype)).read(method, destination, dtype, elements);
  Sizes index(memory.sizes.size());
  int64_t offset = 0;
  for (size_t i = 0; i < elements; ++i) {
    const auto value = ir::Scalar::load(memory.data() + offset * itemsize(impl.dtype), impl.dtype);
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
  return impl.memory.data();
}

}  // namespace braze
