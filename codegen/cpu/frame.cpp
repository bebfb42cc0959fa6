#include "codegen/cpu/frame.hpp"

#include "ir/expr/bounds.hpp"

namespace braze::codegen::cpu {
namespace {

using ir::AtomKind;
using ir::Expr;

enum class Reach : uint8_t { first_lane, every_lane };

Lanes evaluate(const Frame& frame, const Expr& expr, Reach reach);

Lanes divide(const ir::Atom& atom, const Lanes& dividend, const Lanes& given) {
  // A divisor is zero only for an empty tensor, whose indices may still be computed ahead of its loops.
  const Lanes divisor = atom.right.is_constant() ? given : select(given < 1, given.constant(1), given);
  const ir::Interval range = ir::range_of(atom.left);
  if (range.low >= 0) {
    // Vector units divide 32-bit lanes by a constant, but not 64-bit ones.
    const bool is_narrow = std::max(range.high, ir::range_of(atom.right).high) <= std::numeric_limits<int32_t>::max();
    const DType dtype = is_narrow ? i32 : i64;
    return resize(
        binary(atom.kind == AtomKind::mod ? LLVMURem : LLVMUDiv, resize(dividend, dtype), resize(divisor, dtype)), i64);
  }
  const Lanes remainder = dividend % divisor;
  if (atom.kind == AtomKind::mod) return select(remainder < 0, remainder + divisor, remainder);
  return dividend / divisor - resize(remainder < 0, i64);
}

Lanes evaluate(const Frame& frame, const ir::Atom& atom, Reach reach) {
  if (atom.kind == AtomKind::symbol) return frame.scalars[atom.id];
  if (atom.kind == AtomKind::loaded) return resize(frame.values.at(atom.id), i64);
  if (atom.kind == AtomKind::axis) {
    const bool spreads = reach == Reach::every_lane && (atom.id == frame.flight->axis || atom.id == lane_number_axis);
    return spreads ? frame.axes.at(atom.id) + frame.builder.iota(i64) : frame.axes.at(atom.id);
  }
  const Lanes left = evaluate(frame, atom.left, reach);
  const Lanes right = evaluate(frame, atom.right, reach);
  if (atom.kind == AtomKind::min) return select(left < right, left, right);
  if (atom.kind == AtomKind::max) return select(left < right, right, left);
  return divide(atom, left, right);
}

// Terms come in the order of their axes, outermost first, so the partial sums are those that can be hoisted.
Lanes evaluate(const Frame& frame, const Expr& expr, Reach reach) {
  Lanes total = frame.builder.index(expr.constant());
  for (const ir::Term& term : expr.terms()) {
    Lanes product = frame.builder.index(term.coefficient);
    for (const ir::AtomRef& factor : term.factors) product = product * evaluate(frame, *factor, reach);
    total = total + product;
  }
  return total;
}

}  // namespace

Lanes Frame::first_lane(const Expr& expr) const { return evaluate(*this, expr, Reach::first_lane); }

Lanes Frame::every_lane(const Expr& expr, DType dtype) const {
  const std::optional<Expr> stride = lane_stride(expr);
  if (!stride) return resize(evaluate(*this, expr, Reach::every_lane), dtype);
  const Lanes first = resize(first_lane(expr), dtype);
  return *stride == 0 ? first : first + builder.iota(dtype) * resize(first_lane(*stride), dtype);
}

std::optional<Expr> Frame::lane_stride(const Expr& expr) const {
  if (!flight) return 0;
  bool is_indirect = false;
  ir::for_each_atom(expr, [&](const ir::Atom& atom) {
    is_indirect |= atom.kind == AtomKind::loaded && values.at(atom.id).is_vector();
  });
  const std::optional<Expr> along_axis = ir::stride_along(expr, flight->axis);
  const std::optional<Expr> along_lanes = ir::stride_along(expr, lane_number_axis);
  if (is_indirect || !along_axis || !along_lanes) return std::nullopt;
  return *along_axis + *along_lanes;
}

void Frame::loop_over(std::span<const ir::Axis> nest, int64_t step, const std::function<void()>& body) {
  if (nest.empty()) return body();
  builder.loop(builder.index(0), first_lane(nest.front().extent), nest.size() == 1 ? step : 1,
               [&](const Lanes& counter) {
                 axes[nest.front().id] = counter;
                 loop_over(nest.subspan(1), step, body);
               });
}

std::optional<Lanes> Frame::active(ir::Value predicate) const {
  std::optional<Lanes> mask = flight ? flight->mask : std::nullopt;
  if (predicate == ir::no_value) return mask;
  return mask ? *mask & values.at(predicate) : values.at(predicate);
}

}  // namespace braze::codegen::cpu
