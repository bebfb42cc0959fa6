#include "braze/ops.hpp"
#include "frontend/ops/common/operands.hpp"
#include "frontend/ops/common/views.hpp"

namespace braze {

using namespace frontend;

namespace {

/// Stores the result of an operator in its first operand, which cannot change its kind of dtype or grow.
void store_result(Tensor destination, const Tensor& result) {
  const DType from = result.dtype();
  const DType to = destination.dtype();
  if (ir::kind_of(from) > ir::kind_of(to)) {
    reject("the result is {}, which cannot be stored in a tensor of {}", to_string(from), to_string(to));
  }
  destination.copy_(result);
}

void fill(const Tensor& x, const Tensor& value) {
  // Elements that share one place in memory all get the same value, so one write serves them.
  Tensor distinct = x;
  for (int d = 0; d < x.dim(); ++d) {
    if (known_equal(layout_of(x).strides[d], 0) && x.size(d) > 1) distinct = run_of(distinct, d, 0, 1);
  }
  distinct.copy_(full({}, value, {x.dtype()}));
}

/// `Formula` is a lambda with no captures, of the tensor and the other arguments.
template <class Formula>
Tensor& in_place(const char* name, Formula /*formula*/, Tensor& x, const auto&... others) {
  auto define = [](const Tensor& own, const auto&... rest) { store_result(own, Formula()(own, rest...)); };
  enter<Eagerly::fused>(name, define, x, others...);
  return x;
}

}  // namespace

Tensor& Tensor::copy_(const Tensor& source) {
  auto define = [](const Tensor& x, const Tensor& from) { assign(x, spread_to(cast(from, x.dtype()), x.shape())); };
  enter("copy_", define, *this, source);
  return *this;
}

Tensor& Tensor::fill_(const Tensor& value) {
  enter("fill_", fill, *this, value);
  return *this;
}

Tensor& Tensor::zero_() {
  enter("zero_", [](const Tensor& x) { fill(x, 0); }, *this);
  return *this;
}

Tensor& Tensor::add_(const Tensor& other) { return add_(other, {}); }

Tensor& Tensor::add_(const Tensor& other, const AddOptions& options) {
  return in_place("add_", [](const auto&... args) { return add(args...); }, *this, other, options);
}

Tensor& Tensor::sub_(const Tensor& other) { return sub_(other, {}); }

Tensor& Tensor::sub_(const Tensor& other, const AddOptions& options) {
  return in_place("sub_", [](const auto&... args) { return sub(args...); }, *this, other, options);
}

Tensor& Tensor::mul_(const Tensor& other) {
  return in_place("mul_", [](const auto&... args) { return mul(args...); }, *this, other);
}

Tensor& Tensor::div_(const Tensor& other) {
  return in_place("div_", [](const auto&... args) { return div(args...); }, *this, other);
}

Tensor& Tensor::operator%=(const Tensor& other) {
  return in_place("remainder_", [](const Tensor& a, const Tensor& b) { return a % b; }, *this, other);
}

Tensor& Tensor::operator&=(const Tensor& other) {
  return in_place("bitwise_and_", [](const Tensor& a, const Tensor& b) { return a & b; }, *this, other);
}

Tensor& Tensor::operator|=(const Tensor& other) {
  return in_place("bitwise_or_", [](const Tensor& a, const Tensor& b) { return a | b; }, *this, other);
}

Tensor& Tensor::operator^=(const Tensor& other) {
  return in_place("bitwise_xor_", [](const Tensor& a, const Tensor& b) { return a ^ b; }, *this, other);
}

Tensor& Tensor::operator<<=(const Tensor& other) {
  return in_place("bitwise_left_shift_", [](const Tensor& a, const Tensor& b) { return a << b; }, *this, other);
}

Tensor& Tensor::operator>>=(const Tensor& other) {
  return in_place("bitwise_right_shift_", [](const Tensor& a, const Tensor& b) { return a >> b; }, *this, other);
}

Tensor& Tensor::clamp_(const std::optional<Tensor>& min, const std::optional<Tensor>& max) {
  return in_place("clamp_", [](const auto&... args) { return clamp(args...); }, *this, min, max);
}

Tensor& Tensor::masked_fill_(const Tensor& mask, const Tensor& value) {
  return in_place("masked_fill_", [](const auto&... args) { return masked_fill(args...); }, *this, mask, value);
}

Tensor& Tensor::scatter_(int64_t dim, const Tensor& index, const Tensor& source) {
  return in_place("scatter_", [](const auto&... args) { return scatter(args...); }, *this, dim, index, source);
}

Tensor& Tensor::scatter_add_(int64_t dim, const Tensor& index, const Tensor& source) {
  return in_place("scatter_add_", [](const auto&... args) { return scatter_add(args...); }, *this, dim, index, source);
}

Tensor& Tensor::index_add_(int64_t dim, const Tensor& index, const Tensor& source) {
  return in_place("index_add_", [](const auto&... args) { return index_add(args...); }, *this, dim, index, source);
}

Tensor& Tensor::index_copy_(int64_t dim, const Tensor& index, const Tensor& source) {
  return in_place("index_copy_", [](const auto&... args) { return index_copy(args...); }, *this, dim, index, source);
}

Tensor& Tensor::index_put_(const Indices& indices, const Tensor& values, const IndexPutOptions& options) {
  return in_place(
      "index_put_", [](const auto&... args) { return index_put(args...); }, *this, indices, values, options);
}

Tensor& Tensor::resize_(const Shape& shape) & {
  auto define = [](const Tensor& x, const Shape& sizes) {
    require_sizes(sizes);
    const Dim added = product(sizes) - x.numel();
    return reshape(added > 0 ? pad(flatten(x), {0, added}) : run_of(flatten(x), 0, 0, product(sizes)), sizes);
  };
  return *this = enter("resize_", define, *this, shape);
}

}  // namespace braze
