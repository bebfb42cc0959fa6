#include "exporter/primitives.hpp"

namespace braze::exporter {
namespace {

using ir::Op;

/// ONNX leaves open what becomes of a float that is out of an integer's range.
Wire convert(const Wire& x, DType dtype) {
  if (ir::is_half(dtype)) return narrowed(cast(x, f32), dtype);
  if (!is_floating_point(x.dtype) || !ir::is_integer(dtype)) return narrowed(x, dtype);
  const double limit = dtype == i64 ? 0x1p63 : 0x1p31;
  const Wire fits = abs(x) < limit;
  return narrowed(cast(where(fits, x, x.like(-limit)), held(dtype)), dtype);
}

/// A divisor of 0 or -1 could trap.
Wire divide_integers(Op op, const Wire& a, const Wire& b) {
  const Wire is_small = (-1 <= b) & (b <= 1);
  const Wire divisor = where(is_small, b.like(1), b);
  const Wire quotient = a / divisor;
  return op == Op::rem ? a - quotient * divisor : where(is_small, a * b, quotient);
}

Wire shift(Op op, const Wire& x, const Wire& count, DType dtype) {
  const Wire is_in_range = (0 <= count) & (count < 8 * itemsize(dtype));
  const Wire steps = where(is_in_range, count, count.like(63));
  if (op == Op::shift_left) return where(is_in_range, shift_bits(x, "LEFT", steps), x.like(0));
  const Wire sign = -cast(x < 0, x.dtype);
  return shift_bits(x ^ sign, "RIGHT", steps) ^ sign;
}

Wire philox(const Wire& key, const Wire& stream, const Wire& position) {
  auto low = [](const Wire& x) { return x & x.like(0xffffffff); };
  auto high = [](const Wire& x) { return shift_bits(x, "RIGHT", x.like(32)); };
  const Wires keys{low(key), high(key)};
  Wires counter{low(position), high(position), low(stream), high(stream)};
  for (uint32_t round = 0; round < ir::philox_rounds; ++round) {
    const Wire first = counter[0] * ir::philox_multipliers[0];
    const Wire second = counter[2] * ir::philox_multipliers[1];
    auto mix = [&](const Wire& product, const Wire& word, size_t which) {
      const Wire round_key = low(keys[which] + round * ir::philox_key_steps[which]);
      return high(product) ^ word ^ round_key;
    };
    counter = {mix(second, counter[1], 0), low(second), mix(first, counter[3], 1), low(first)};
  }
  return shift_bits(counter[1], "LEFT", key.like(32)) | counter[0];
}

Wire compare_elements(Op op, const Wire& a, const Wire& b) {
  if (op == Op::eq || op == Op::ne) return op == Op::eq ? equal(a, b) : ~equal(a, b);
  if (a.dtype == boolean) return op == Op::lt ? ~a & b : ~a | b;
  return op == Op::lt ? a < b : a <= b;
}

Wire compute(Op op, const Wires& operands, DType dtype) {
  const Wire& a = operands.front();
  const Wire& b = operands[operands.size() > 1 ? 1 : 0];
  switch (op) {
    case Op::neg: return -a;
    case Op::abs: return abs(a);
    case Op::floor: return node("Floor", operands);
    case Op::ceil: return node("Ceil", operands);
    case Op::round: return node("Round", operands);
    case Op::sqrt: return node("Sqrt", operands);
    case Op::exp: return node("Exp", operands);
    case Op::log: return node("Log", operands);
    case Op::sin: return node("Sin", operands);
    case Op::cos: return node("Cos", operands);
    case Op::pow: return node("Pow", operands);
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::fma: return a * b + operands[2];
    case Op::div: return is_floating_point(dtype) ? a / b : divide_integers(op, a, b);
    case Op::rem: return is_floating_point(dtype) ? node("Mod", operands, {{"fmod", 1}}) : divide_integers(op, a, b);
    case Op::max: return dtype == boolean ? a | b : node("Max", operands);
    case Op::min: return dtype == boolean ? a & b : node("Min", operands);
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::shift_left:
    case Op::shift_right: return shift(op, a, b, dtype);
    case Op::philox: return philox(a, b, operands[2]);
    default: return compose_function(op, operands);
  }
}

}  // namespace

Wire map_elements(Op op, const Wires& operands, DType dtype) {
  if (op == Op::cast) return convert(operands[0], dtype);
  if (op == Op::select) return where(operands[0], operands[1], operands[2]);
  if (category(op) == ir::Category::comparison) return compare_elements(op, operands[0], operands[1]);
  return narrowed(compute(op, operands, dtype), dtype);
}

}  // namespace braze::exporter
