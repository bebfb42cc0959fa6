#pragma once
#include <cstdint>
#include <string>
#include <string_view>

namespace braze::codegen::cpu {

/// A processor, as LLVM names it.
struct Target {
  std::string triple, cpu, features;
  std::string tuning{};  // the processor that the code is scheduled for, if that is another

  bool has(std::string_view feature) const;
  int register_bytes() const;
  int register_count() const;
};

Target host_target();
std::string llvm_version();

/// Everything but the kernel that decides its object code: the target, LLVM's version and this code generator's.
std::string compiler_identity(const Target& target);

}  // namespace braze::codegen::cpu
