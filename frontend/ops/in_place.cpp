#include "braze/ops.hpp"
#include "frontend/operands.hpp"
#include "frontend/ops/views.hpp"

namespace braze {

using namespace frontend;

namespace {

/// Stores the result of an operator in its first operand, which cannot change its kind of dtype or grow.
Tensor& store_result(Tensor& destination, const Tensor& result) {
  const DType from = result.dtype();
  const DType to = destination.dtype();
  if ((is_floating_point(from) && !is_floating_point(to)) || (from != boolean && to == boolean)) {
    reject("the result is {}, which cannot be stored in a tensor of {}", to_string(from), to_string(to));
  }
  return destination.copy_(result);
}

}  // namespace

Tensor& Tensor::copy_(const Tensor& source) {
  const OperatorScope scope("copy_");
  assign(*this, spread_to(cast(source, dtype()), shape()));
  return *this;
}

Tensor& Tensor::fill_(const Tensor& value) {
  const OperatorScope scope("fill_");
  // Elements that share one place in memory all get the same value, so one write serves them.
  Tensor distinct = *this;
  for (int d = 0; d < dim(); ++d) {
    if (known_equal(layout_of(*this).strides[d], 0) && size(d) > 1) distinct = run_of(distinct, d, 0, 1);
  }
  distinct.copy_(full({}, value, {dtype()}));
  return *this;
}

Tensor& Tensor::zero_() {
  const OperatorScope scope("zero_");
  return fill_(0);
}

Tensor& Tensor::add_(const Tensor& other) { return add_(other, {}); }

Tensor& Tensor::add_(const Tensor& other, const AddOptions& options) {
  const OperatorScope scope("add_");
  return store_result(*this, add(*this, other, options));
}

Tensor& Tensor::sub_(const Tensor& other) { return sub_(other, {}); }

Tensor& Tensor::sub_(const Tensor& other, const AddOptions& options) {
  const OperatorScope scope("sub_");
  return store_result(*this, sub(*this, other, options));
}

Tensor& Tensor::mul_(const Tensor& other) {
  const OperatorScope scope("mul_");
  return store_result(*this, mul(*this, other));
}

Tensor& Tensor::div_(const Tensor& other) {
  const OperatorScope scope("div_");
  return store_result(*this, div(*this, other));
}

Tensor& Tensor::operator%=(const Tensor& other) {
  const OperatorScope scope("remainder_");
  return store_result(*this, *this % other);
}

Tensor& Tensor::operator&=(const Tensor& other) {
  const OperatorScope scope("bitwise_and_");
  return store_result(*this, *this & other);
}

Tensor& Tensor::operator|=(const Tensor& other) {
  const OperatorScope scope("bitwise_or_");
  return store_result(*this, *this | other);
}

Tensor& Tensor::operator^=(const Tensor& other) {
  const OperatorScope scope("bitwise_xor_");
  return store_result(*this, *this ^ other);
}

Tensor& Tensor::operator<<=(const Tensor& other) {
  const OperatorScope scope("bitwise_left_shift_");
  return store_result(*this, *this << other);
}

Tensor& Tensor::operator>>=(const Tensor& other) {
  const OperatorScope scope("bitwise_right_shift_");
  return store_result(*this, *this >> other);
}

Tensor& Tensor::clamp_(const std::optional<Tensor>& min, const std::optional<Tensor>& max) {
  const OperatorScope scope("clamp_");
  return store_result(*this, clamp(*this, min, max));
}

Tensor& Tensor::masked_fill_(const Tensor& mask, const Tensor& value) {
  const OperatorScope scope("masked_fill_");
  return store_result(*this, masked_fill(*this, mask, value));
}

Tensor& Tensor::scatter_(int64_t dim, const Tensor& index, const Tensor& source) {
  const OperatorScope scope("scatter_");
  return store_result(*this, scatter(*this, dim, index, source));
}

Tensor& Tensor::scatter_add_(int64_t dim, const Tensor& index, const Tensor& source) {
  const OperatorScope scope("scatter_add_");
  return store_result(*this, scatter_add(*this, dim, index, source));
}

Tensor& Tensor::index_add_(int64_t dim, const Tensor& index, const Tensor& source) {
  const OperatorScope scope("index_add_");
  return store_result(*this, index_add(*this, dim, index, source));
}

Tensor& Tensor::index_copy_(int64_t dim, const Tensor& index, const Tensor& source) {
  const OperatorScope scope("index_copy_");
  return store_result(*this, index_copy(*this, dim, index, source));
}

Tensor& Tensor::index_put_(const Indices& indices, const Tensor& values, const IndexPutOptions& options) {
  const OperatorScope scope("index_put_");
  return store_result(*this, index_put(*this, indices, values, options));
}

Tensor& Tensor::resize_(const Shape& shape) & {
  auto resized = [&] {
    const OperatorScope scope("resize_");
    require_sizes(shape);
    const Dim added = product(shape) - numel();
    return reshape(added > 0 ? pad(flatten(*this), {0, added}) : run_of(flatten(*this), 0, 0, product(shape)), shape);
  };
  return *this = resized();  // outside the scope, so that plans which have captured the variable hear of it
}

}  // namespace braze
