// The product of two packed blocks, with a few rows and vectors of the result in registers at a time.
#pragma once
#include "codegen/cpu/frame.hpp"

namespace braze::codegen::cpu {

/// The first parameters of `function` are the kernel's buffers.
void emit_matmul(Frame& frame, const ir::Statement& multiply, std::span<const ir::Buffer> buffers,
                 LLVMValueRef function);

}  // namespace braze::codegen::cpu
