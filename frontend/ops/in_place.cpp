#include "braze/ops/elementwise.hpp"
#include "frontend/operands.hpp"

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
  assign(*this, broadcast_to(cast(source, dtype()), shape()));
  return *this;
}

Tensor& Tensor::operator+=(const Tensor& other) {
  const OperatorScope scope("add_");
  return store_result(*this, add(*this, other));
}

Tensor& Tensor::operator-=(const Tensor& other) {
  const OperatorScope scope("sub_");
  return store_result(*this, sub(*this, other));
}

Tensor& Tensor::operator*=(const Tensor& other) {
  const OperatorScope scope("mul_");
  return store_result(*this, mul(*this, other));
}

Tensor& Tensor::operator/=(const Tensor& other) {
  const OperatorScope scope("div_");
  return store_result(*this, div(*this, other));
}

}  // namespace braze
