#include "braze/shape.hpp"

#include <ostream>

#include "frontend/operator_scope.hpp"
#include "frontend/trace.hpp"

// The header's pragma does not reach friends.
#pragma GCC visibility push(default)
namespace braze {

using frontend::to_dim;
using frontend::to_expr;
using frontend::Trace;

namespace {

template <class Operation>
Dim compute(const Dim& a, const Dim& b, Operation operation) {
  const ir::Expr left = to_expr(a);
  const ir::Expr right = to_expr(b);
  return frontend::in_operator_name([&] { return to_dim(operation(left, right)); });
}

}  // namespace

int64_t Dim::specialize() const {
  const ir::Expr difference = to_expr(*this) - value_;
  Trace::current()->symbols().is_zero(difference);
  return value_;
}

Dim operator+(const Dim& a, const Dim& b) { return compute(a, b, std::plus()); }
Dim operator-(const Dim& a, const Dim& b) { return compute(a, b, std::minus()); }
Dim operator*(const Dim& a, const Dim& b) { return compute(a, b, std::multiplies()); }

// Rounds toward zero, as C++ does.
Dim operator/(const Dim& a, const Dim& b) {
  if (b < 1) {
    if (b == 0) frontend::reject("a Dim of {} is divided by zero", frontend::show(a));
    return -(a / -b);
  }
  return a < 0 ? -(-a / b) : to_dim(ir::floordiv(to_expr(a), to_expr(b)));
}

Dim operator%(const Dim& a, const Dim& b) {
  return a < 0 || b < 1 ? a - a / b * b : to_dim(ir::mod(to_expr(a), to_expr(b)));
}

bool operator==(const Dim& a, const Dim& b) {
  if (!a.symbolic_ && !b.symbolic_) return a.value_ == b.value_;
  const ir::Expr difference = to_expr(a) - to_expr(b);
  return Trace::current()->symbols().is_zero(difference);
}

bool operator<(const Dim& a, const Dim& b) {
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
