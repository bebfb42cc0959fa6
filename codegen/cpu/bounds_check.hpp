// The checking build of a kernel. It works on addresses, so it assumes nothing that the emitter does.
#pragma once
#include "codegen/cpu/frame.hpp"

namespace braze::codegen::cpu {

/// While it exists, each load and store that the builder makes is held to the bounds of its buffer. One that would
/// leave them goes to the stack instead.
class BoundsCheck {
 public:
  /// The first parameters of `function` are the kernel's buffers.
  BoundsCheck(const Frame& frame, const ir::Kernel& kernel, LLVMValueRef function, int scratch_lanes);
  BoundsCheck(const BoundsCheck&) = delete;
  BoundsCheck& operator=(const BoundsCheck&) = delete;
  ~BoundsCheck() { builder_.filter_accesses({}); }

  /// Whether any has left them so far.
  Lanes has_failed() const { return has_failed_.get(); }

 private:
  struct Extent {
    Lanes begin, bytes;
  };

  Lanes address_of(LLVMValueRef pointer) const;
  const Extent* find_extent(LLVMValueRef pointer) const;
  LLVMValueRef hold(LLVMValueRef pointer, LLVMTypeRef type, LLVMValueRef mask);

  Builder& builder_;
  std::map<LLVMValueRef, Extent> extents_;  // by parameter
  Variable has_failed_;
  LLVMValueRef elsewhere_;
};

}  // namespace braze::codegen::cpu
