// Kernel to object code: from memory, from disk, or from the compiler.
#pragma once
#include "runtime/loader.hpp"
#include "runtime/settings.hpp"

namespace braze::runtime {

/// The cache key: it covers everything that the object code depends on, and nothing else.
std::string kernel_id(const ir::Kernel& kernel, const codegen::cpu::Target& target);

/// Counts in `counters`, and in the process's totals, whether it had to compile.
LoadedCode obtain_code(const std::string& id, const ir::Kernel& kernel, const codegen::cpu::Target& target,
                       Counters& counters);

}  // namespace braze::runtime
