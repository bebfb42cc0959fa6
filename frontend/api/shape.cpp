#include "braze/shape.hpp"

#include <ostream>

#include "frontend/jit/checking/checked_call.hpp"
#include "frontend/tensor/operator_scope.hpp"
#include "frontend/tracing/trace.hpp"

// The header's pragma does not reach friends.
#pragma GCC visibility push(default)
namespace braze {

using frontend::enter;
using frontend::to_dim;
using frontend::to_expr;
using frontend::Trace;

namespace {

/// Arithmetic on the sizes of a checked call is logged, so that a plan can keep them symbolic.
bool is_logged(const Dim& a, const Dim& b) {
  const frontend::CheckedCall* call = frontend::mode().call;
  return call != nullptr && (call->knows(a) || call->knows(b));
}

/// What the user's code learns of them needs no guard, since it asks again in each call.
bool is_guarded(const Dim& a, const Dim& b) {
  return is_logged(a, b) && frontend::mode().call->guards_every_question();
}

template <class Operation>
auto through_door(const Dim& a, const Dim& b) {
  return enter("", [](const Dim& x, const Dim& y) { return Operation()(x, y); }, a, b);
}

template <class Operation>
Dim compute(const Dim& a, const Dim& b, Operation operation) {
  if (is_logged(a, b)) return through_door<Operation>(a, b);
  const ir::Expr left = to_expr(a);
  const ir::Expr right = to_expr(b);
  return frontend::in_operator_name([&] { return to_dim(operation(left, right)); });
}

}  // namespace

int64_t Dim::specialize() const {
  if (is_guarded(*this, *this)) return enter("", [](const Dim& x) { return static_cast<int64_t>(x); }, *this);
  if (frontend::is_checking()) frontend::mode().call->note_conversion(*this);
  if (!symbolic_) return value_;
  const ir::Expr size = to_expr(*this);
  Trace::current()->symbols().make_exact(size);
  return value_;
}

Dim operator+(const Dim& a, const Dim& b) { return compute(a, b, std::plus()); }
Dim operator-(const Dim& a, const Dim& b) { return compute(a, b, std::minus()); }
Dim operator*(const Dim& a, const Dim& b) { return compute(a, b, std::multiplies()); }

// Rounds toward zero, as C++ does.
Dim operator/(const Dim& a, const Dim& b) {
  if (is_logged(a, b)) return through_door<std::divides<>>(a, b);
  if (b < 1) {
    if (b == 0) frontend::reject("a Dim of {} is divided by zero", frontend::show(a));
    return -(a / -b);
  }
  return a < 0 ? -(-a / b) : to_dim(ir::floordiv(to_expr(a), to_expr(b)));
}

Dim operator%(const Dim& a, const Dim& b) {
  if (is_logged(a, b)) return through_door<std::modulus<>>(a, b);
  return a < 0 || b < 1 ? a - a / b * b : to_dim(ir::mod(to_expr(a), to_expr(b)));
}

bool operator==(const Dim& a, const Dim& b) {
  if (is_guarded(a, b)) return through_door<std::equal_to<>>(a, b);
  if (!a.symbolic_ && !b.symbolic_) return a.value_ == b.value_;
  const ir::Expr difference = to_expr(a) - to_expr(b);
  return Trace::current()->symbols().is_zero(difference);
}

bool operator<(const Dim& a, const Dim& b) {
  if (is_guarded(a, b)) return through_door<std::less<>>(a, b);
  if (!a.symbolic_ && !b.symbolic_) return a.value_ < b.value_;
  const ir::Expr margin = to_expr(b) - to_expr(a) - 1;
  return Trace::current()->symbols().is_nonnegative(margin);
}

std::ostream& operator<<(std::ostream& out, const Dim& dim) { return out << dim.value_; }
std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << frontend::show(shape); }

size_t Shape::position(int64_t index) const {
  const int64_t count = std::ssize(sizes_);
  if (index < -count || index >= count)
    frontend::reject("the shape {} has no dimension {}", frontend::show(*this), index);
  return index < 0 ? index + count : index;
}

}  // namespace braze
#pragma GCC visibility pop
