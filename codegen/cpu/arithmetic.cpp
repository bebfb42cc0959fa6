#include "codegen/cpu/arithmetic.hpp"

#include <array>

#include "codegen/cpu/math.hpp"

namespace braze::codegen::cpu {
namespace {

using ir::Op;

/// Goes between f32 and the bits of an f16 by way of LLVM's `half`.
Lanes convert_f16(const Lanes& a, DType dtype) {
  Builder& builder = *a.builder;
  return builder.map(dtype, {a}, [&](const Operands& x, LLVMTypeRef result) {
    LLVMTypeRef half = LLVMHalfTypeInContext(builder.context());
    if (a.is_vector()) half = LLVMVectorType(half, builder.width());
    if (dtype == f32) return LLVMBuildFPExt(builder.get(), LLVMBuildBitCast(builder.get(), x[0], half, ""), result, "");
    return LLVMBuildBitCast(builder.get(), LLVMBuildFPTrunc(builder.get(), x[0], half, ""), result, "");
  });
}

Lanes from_bf16(const Lanes& a) { return bitcast(convert(LLVMZExt, a, i32) << 16, f32); }

Lanes to_bf16(const Lanes& a) {
  constexpr double quiet_bit = 0x400000;
  const Lanes bits = bitcast(a, i32);
  const Lanes to_nearest_even = bits + ((bits >> 16) & 1) + 0x7fff;
  return convert(LLVMTrunc, select(is_nan(a), bits | bits.constant(quiet_bit), to_nearest_even) >> 16, bf16);
}

/// LLVM leaves a value out of range undefined, so it is replaced first, by what x86 would give.
Lanes truncate(const Lanes& a, DType dtype) {
  const DType wide = dtype == i64 ? i64 : i32;
  const double limit = wide == i64 ? 0x1p63 : 0x1p31;
  return resize(convert(LLVMFPToSI, select(intrinsic("llvm.fabs", {a}) < limit, a, a.constant(-limit)), wide), dtype);
}

Lanes cast(const Lanes& a, DType dtype) {
  if (a.dtype == dtype) return a;
  if (ir::is_half(a.dtype)) return cast(a.dtype == f16 ? convert_f16(a, f32) : from_bf16(a), dtype);
  if (ir::is_half(dtype)) return dtype == f16 ? convert_f16(cast(a, f32), f16) : to_bf16(cast(a, f32));
  if (dtype == boolean) return not_equal(a, a.constant(0));
  if (!is_floating_point(a.dtype)) {
    return is_floating_point(dtype) ? convert(LLVMSIToFP, a.dtype == i64 ? a : resize(a, i32), dtype)
                                    : resize(a, dtype);
  }
  return is_floating_point(dtype) ? convert(dtype == f64 ? LLVMFPExt : LLVMFPTrunc, a, dtype) : truncate(a, dtype);
}

/// The hardware traps on a divisor of 0, and of -1 under the lowest integer.
Lanes divide_integers(Op op, const Lanes& a, const Lanes& b) {
  const Lanes zero = a.constant(0);
  const Lanes by_zero = equal(b, zero);
  const Lanes by_minus_one = a.dtype == u8 ? by_zero.constant(0) : equal(b, b.constant(-1));
  const Lanes divisor = select(by_zero | by_minus_one, b.constant(1), b);
  return op == Op::rem ? a % divisor : select(by_zero, zero, select(by_minus_one, -a, a / divisor));
}

Lanes shift(Op op, const Lanes& a, const Lanes& count) {
  const Lanes last = a.constant(static_cast<double>(8 * itemsize(a.dtype) - 1));
  const Lanes too_far = unsigned_less(last, count);
  const Lanes clamped = select(too_far, last, count);
  if (op == Op::shift_right && a.dtype != u8) return a >> clamped;
  return select(too_far, a.constant(0), op == Op::shift_left ? a << clamped : a >> clamped);
}

/// A NaN on either side wins.
Lanes extreme(Op op, const Lanes& a, const Lanes& b) {
  Lanes ordered = select(op == Op::max ? b < a : a < b, a, b);
  if (!is_floating_point(a.dtype)) return ordered;
  if (ordered.is_vector()) return select(is_nan(a), a, ordered);
  // LLVM would join two selects of scalars into one, and make that a branch on the data.
  auto freeze = [&](const Operands& x, LLVMTypeRef) { return LLVMBuildFreeze(a.builder->get(), x[0], ""); };
  return select(is_nan(a), a, a.builder->map(a.dtype, {ordered}, freeze));
}

/// Each 32-bit word lies in the low half of a 64-bit lane, under whatever comes. A vector unit multiplies such halves
/// in one instruction, with no shuffles.
Lanes philox(const Lanes& key, const Lanes& stream, const Lanes& position) {
  auto low = [](const Lanes& x) { return x & std::numeric_limits<uint32_t>::max(); };
  auto high = [](const Lanes& x) { return binary(LLVMLShr, x, x.constant(32)); };
  std::array counter{position, high(position), stream, high(stream)};
  for (uint32_t round = 0; round < ir::philox_rounds; ++round) {
    const Lanes first = low(counter[0]) * ir::philox_multipliers[0];
    const Lanes second = low(counter[2]) * ir::philox_multipliers[1];
    counter = {high(second) ^ counter[1] ^ (key + round * ir::philox_key_steps[0]), second,
               high(first) ^ counter[3] ^ (high(key) + round * ir::philox_key_steps[1]), first};
  }
  return counter[1] << 32 | low(counter[0]);
}

}  // namespace

Lanes emit_primitive(Op op, std::span<const Lanes> operands, DType dtype) {
  const Lanes& a = operands.front();
  const Lanes& b = operands[operands.size() > 1 ? 1 : 0];
  const bool is_real = is_floating_point(a.dtype);
  switch (op) {
    case Op::neg: return -a;
    case Op::abs: return is_real ? intrinsic("llvm.fabs", {a}) : select(a < 0, -a, a);
    case Op::floor: return intrinsic("llvm.floor", {a});
    case Op::ceil: return intrinsic("llvm.ceil", {a});
    case Op::trunc: return intrinsic("llvm.trunc", {a});
    case Op::round: return intrinsic("llvm.roundeven", {a});
    case Op::sqrt: return intrinsic("llvm.sqrt", {a});
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::div: return is_real ? a / b : divide_integers(op, a, b);
    case Op::rem: return is_real ? a % b : divide_integers(op, a, b);
    case Op::copysign: return intrinsic("llvm.copysign", {a, b});
    case Op::max:
    case Op::min: return extreme(op, a, b);
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::shift_left:
    case Op::shift_right: return shift(op, a, b);
    case Op::fma: return fma(a, b, operands[2]);
    case Op::philox: return philox(a, b, operands[2]);
    case Op::eq: return equal(a, b);
    case Op::ne: return not_equal(a, b);
    case Op::lt: return a < b;
    case Op::le: return a <= b;
    case Op::select: return select(a, b, operands[2]);
    case Op::cast: return cast(a, dtype);
    default: return emit_transcendental(op, operands);
  }
}

Lanes emit_combine(ir::Combine how, const Lanes& old, const Lanes& value) {
  return how == ir::Combine::set ? value : emit_primitive(ir::to_op(how), std::array{old, value}, old.dtype);
}

}  // namespace braze::codegen::cpu
