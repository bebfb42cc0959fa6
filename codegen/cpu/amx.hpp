// Tiles in the matrix registers of Intel's AMX.
#pragma once
#include "codegen/cpu/frame.hpp"

namespace braze::codegen::cpu {

/// Emits `body` with those registers configured, if the kernel needs them.
void with_matrix_registers(Builder& builder, const ir::Kernel& kernel, const std::function<void()>& body);

/// `function` has the kernel's buffers for its first parameters.
void emit_matrix_products(Frame& frame, const ir::Statement& multiply, std::span<const ir::Buffer> buffers,
                          LLVMValueRef function);

}  // namespace braze::codegen::cpu
