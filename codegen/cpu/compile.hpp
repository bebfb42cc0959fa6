#pragma once
#include "codegen/cpu/target.hpp"
#include "ir/kernel/kernel.hpp"

namespace braze::codegen::cpu {

struct Compiled {
  std::string object;
  std::string bitcode;  // of the optimized module, from which the two below are made when someone asks
};

/// Compiles a scheduled kernel to a `runtime::KernelFunction` called `symbol`. Any number of threads may call this at
/// once.
Compiled compile(const ir::Kernel& kernel, const Target& target, const std::string& symbol);

std::string to_llvm_ir(std::string_view bitcode);
std::string to_assembly(std::string_view bitcode);

/// Registers x86-64 and AArch64 with LLVM, once.
void initialize_llvm();

}  // namespace braze::codegen::cpu
