#include "codegen/cpu/bounds_check.hpp"

#include <llvm-c/Target.h>

namespace braze::codegen::cpu {
namespace {

constexpr int most_vectors = 4;  // of one access, which interleaved stores reach

}  // namespace

BoundsCheck::BoundsCheck(const Frame& frame, const ir::Kernel& kernel, LLVMValueRef function, int scratch_lanes)
    : builder_(frame.builder),
      has_failed_(builder_.constant(ir::Scalar().to(boolean))),
      elsewhere_(builder_.allocate(LLVMVectorType(builder_.type(i64), most_vectors * builder_.width()))) {
  for (unsigned position = 0; position < kernel.buffers.size(); ++position) {
    const ir::Buffer& buffer = kernel.buffers[position];
    if (!buffer.bounds) continue;
    const int64_t item = itemsize(buffer.stored_dtype());
    const int copies = buffer.role == ir::Buffer::Role::scratch ? scratch_lanes : 1;
    LLVMValueRef base = LLVMGetParam(function, position);
    extents_[base] = {address_of(base) + frame.first_lane(buffer.bounds->first * item),
                      frame.first_lane(buffer.bounds->count * item * copies)};
  }
  builder_.filter_accesses(std::bind_front(&BoundsCheck::hold, this));
}

Lanes BoundsCheck::address_of(LLVMValueRef pointer) const {
  return convert(LLVMPtrToInt, {&builder_, i64, {pointer}}, i64);
}

/// That of the buffer from whose start the pointer was computed.
const BoundsCheck::Extent* BoundsCheck::find_extent(LLVMValueRef pointer) const {
  if (const auto found = extents_.find(pointer); found != extents_.end()) return &found->second;
  if (LLVMIsAInstruction(pointer) == nullptr) return nullptr;
  for (int i = 0; i < LLVMGetNumOperands(pointer); ++i) {
    LLVMValueRef operand = LLVMGetOperand(pointer, i);
    LLVMTypeRef type = LLVMTypeOf(operand);
    if (LLVMGetTypeKind(type) == LLVMVectorTypeKind) type = LLVMGetElementType(type);
    if (LLVMGetTypeKind(type) != LLVMPointerTypeKind) continue;
    if (const Extent* extent = find_extent(operand)) return extent;
  }
  return nullptr;
}

LLVMValueRef BoundsCheck::hold(LLVMValueRef pointer, LLVMTypeRef type, LLVMValueRef mask) {
  const Extent* extent = find_extent(pointer);
  support::ensure(extent != nullptr, "a kernel has an access to no buffer");
  LLVMModuleRef module = LLVMGetGlobalParent(LLVMGetBasicBlockParent(LLVMGetInsertBlock(builder_.get())));
  auto bytes = static_cast<int64_t>(LLVMStoreSizeOfType(LLVMGetModuleDataLayout(module), type));
  Lanes start = address_of(pointer) - extent->begin;
  if (mask != nullptr) {
    bytes /= builder_.width();
    start = start + builder_.iota(i64) * builder_.index(bytes);
  }
  Lanes is_outside = (start < 0) | (extent->bytes < start + builder_.index(bytes));
  if (mask != nullptr) is_outside = any_lane(is_outside & Lanes{&builder_, boolean, {mask}});
  is_outside = is_outside & not_equal(address_of(pointer), address_of(builder_.sink()));
  has_failed_.set(has_failed_.get() | is_outside);
  return LLVMBuildSelect(builder_.get(), is_outside.part(0), elsewhere_, pointer, "");
}

}  // namespace braze::codegen::cpu
