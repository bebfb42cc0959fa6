#pragma once
#include <llvm-c/Types.h>

#include "codegen/cpu/target.hpp"
#include "ir/kernel/kernel.hpp"

namespace braze::codegen::cpu {

/// Adds a KernelFunction called `symbol` to the module.
void emit_kernel(LLVMModuleRef module, const ir::Kernel& kernel, const Target& target, const std::string& symbol);

}  // namespace braze::codegen::cpu
