#include "codegen/cpu/lanes.hpp"

namespace braze::codegen::cpu {
namespace {

bool is_unsigned(DType dtype) { return dtype == u8 || dtype == boolean; }

Lanes by_dtype(const Lanes& a, const Lanes& b, LLVMOpcode real, LLVMOpcode with_sign, LLVMOpcode without_sign) {
  if (is_floating_point(a.dtype)) return binary(real, a, b);
  return binary(is_unsigned(a.dtype) ? without_sign : with_sign, a, b);
}

Lanes compare(const Lanes& a, const Lanes& b, LLVMRealPredicate real, LLVMIntPredicate with_sign,
              LLVMIntPredicate without_sign) {
  return a.builder->map(boolean, {a, b}, [&](const Operands& x, LLVMTypeRef) {
    if (is_floating_point(a.dtype)) return LLVMBuildFCmp(a.builder->get(), real, x[0], x[1], "");
    return LLVMBuildICmp(a.builder->get(), is_unsigned(a.dtype) ? without_sign : with_sign, x[0], x[1], "");
  });
}

}  // namespace

bool Lanes::is_vector() const { return LLVMGetTypeKind(LLVMTypeOf(parts.front())) == LLVMVectorTypeKind; }

Lanes Lanes::constant(double value) const { return builder->constant(ir::Scalar::from_real(value, dtype)); }

Lanes binary(LLVMOpcode opcode, const Lanes& a, const Lanes& b) {
  support::ensure(a.dtype == b.dtype, "the emitter mixed two dtypes");
  return a.builder->map(a.dtype, {a, b}, [&](const Operands& x, LLVMTypeRef) {
    return LLVMBuildBinOp(a.builder->get(), opcode, x[0], x[1], "");
  });
}

Lanes convert(LLVMOpcode opcode, const Lanes& a, DType dtype) {
  return a.builder->map(dtype, {a}, [&](const Operands& x, LLVMTypeRef result) {
    return LLVMBuildCast(a.builder->get(), opcode, x[0], result, "");
  });
}

Lanes intrinsic(std::string_view name, std::initializer_list<Lanes> operands) {
  const Lanes& first = *operands.begin();
  return first.builder->map(first.dtype, operands, [&](const Operands& x, LLVMTypeRef result) {
    return first.builder->intrinsic(name, {result}, x);
  });
}

Lanes operator+(const Lanes& a, const Lanes& b) { return by_dtype(a, b, LLVMFAdd, LLVMAdd, LLVMAdd); }
Lanes operator-(const Lanes& a, const Lanes& b) { return by_dtype(a, b, LLVMFSub, LLVMSub, LLVMSub); }
Lanes operator*(const Lanes& a, const Lanes& b) { return by_dtype(a, b, LLVMFMul, LLVMMul, LLVMMul); }
Lanes operator/(const Lanes& a, const Lanes& b) { return by_dtype(a, b, LLVMFDiv, LLVMSDiv, LLVMUDiv); }
Lanes operator%(const Lanes& a, const Lanes& b) { return by_dtype(a, b, LLVMFRem, LLVMSRem, LLVMURem); }
Lanes operator&(const Lanes& a, const Lanes& b) { return binary(LLVMAnd, a, b); }
Lanes operator|(const Lanes& a, const Lanes& b) { return binary(LLVMOr, a, b); }
Lanes operator^(const Lanes& a, const Lanes& b) { return binary(LLVMXor, a, b); }
Lanes operator<<(const Lanes& a, const Lanes& b) { return binary(LLVMShl, a, b); }
Lanes operator>>(const Lanes& a, const Lanes& b) { return binary(is_unsigned(a.dtype) ? LLVMLShr : LLVMAShr, a, b); }
Lanes operator!(const Lanes& a) { return a ^ a.constant(1); }

Lanes operator-(const Lanes& a) {
  if (!is_floating_point(a.dtype)) return a.constant(0) - a;
  return a.builder->map(a.dtype, {a},
                        [&](const Operands& x, LLVMTypeRef) { return LLVMBuildFNeg(a.builder->get(), x[0], ""); });
}

Lanes equal(const Lanes& a, const Lanes& b) { return compare(a, b, LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ); }
Lanes not_equal(const Lanes& a, const Lanes& b) { return compare(a, b, LLVMRealUNE, LLVMIntNE, LLVMIntNE); }
Lanes operator<(const Lanes& a, const Lanes& b) { return compare(a, b, LLVMRealOLT, LLVMIntSLT, LLVMIntULT); }
Lanes operator<=(const Lanes& a, const Lanes& b) { return compare(a, b, LLVMRealOLE, LLVMIntSLE, LLVMIntULE); }
Lanes unsigned_less(const Lanes& a, const Lanes& b) { return compare(a, b, LLVMRealOLT, LLVMIntULT, LLVMIntULT); }

Lanes select(const Lanes& condition, const Lanes& a, const Lanes& b) {
  return a.builder->map(a.dtype, {condition, a, b}, [&](const Operands& x, LLVMTypeRef) {
    return LLVMBuildSelect(a.builder->get(), x[0], x[1], x[2], "");
  });
}

Lanes resize(const Lanes& a, DType dtype) {
  return a.builder->map(dtype, {a}, [&](const Operands& x, LLVMTypeRef result) {
    return LLVMBuildIntCast2(a.builder->get(), x[0], result, is_unsigned(a.dtype) ? 0 : 1, "");
  });
}

Lanes widen(const Lanes& a, size_t parts) {
  Lanes wide = a;
  for (LLVMValueRef& part : wide.parts) part = a.builder->splat(part);
  wide.parts.resize(parts, wide.parts.front());
  return wide;
}

Lanes any_lane(const Lanes& mask) {
  if (!mask.is_vector()) return mask;
  Lanes result = mask;
  for (LLVMValueRef& part : result.parts)
    part = mask.builder->intrinsic("llvm.vector.reduce.or", {LLVMTypeOf(part)}, {part});
  return result;
}

Lanes anywhere(const Lanes& mask) {
  Lanes any_part = mask.only(0);
  for (size_t part = 1; part < mask.parts.size(); ++part) any_part = any_part | mask.only(part);
  return any_lane(any_part);
}

Lanes fold(const Lanes& a, const std::function<Lanes(const Lanes&, const Lanes&)>& join) {
  std::vector<Lanes> pending;
  pending.reserve(2 * a.parts.size());
  for (size_t part = 0; part < a.parts.size(); ++part) pending.push_back(a.only(part));
  for (size_t next = 0; next + 1 < pending.size(); next += 2) pending.push_back(join(pending[next], pending[next + 1]));
  Lanes total = pending.back();
  if (!total.is_vector()) return total;

  Builder& builder = *a.builder;
  for (int distance = builder.width() / 2; distance > 0; distance /= 2) {
    LLVMValueRef swapped =
        builder.shuffle(total.part(0), total.part(0), builder.width(), [&](int lane) { return lane ^ distance; });
    total = join(total, {&builder, a.dtype, {swapped}});
  }
  return {&builder, a.dtype, {LLVMBuildExtractElement(builder.get(), total.part(0), builder.word(0), "")}};
}

}  // namespace braze::codegen::cpu
