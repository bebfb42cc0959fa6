#pragma once
#include <cstdint>
#include <string>
#include <string_view>

#include "support/cache_line.hpp"

namespace braze::codegen::cpu {

/// A processor, as LLVM names it.
struct Target {
  std::string triple, cpu, features;
  int vector_bytes = 16;  // what the emitter aims for; LLVM splits vectors that are wider than the registers
  int64_t shared_cache_bytes = 32 << 20;

  bool has(std::string_view feature) const;
  int register_bytes() const;
  int register_count() const;
  /// The width of a product's tile. Six rows of this leave a quarter of the registers to the factors.
  int tile_vectors() const { return register_count() / 8; }
};

Target host_target();
std::string llvm_version();

/// Everything but the kernel that decides its object code: the target, LLVM's version and this code generator's.
std::string compiler_identity(const Target& target);

}  // namespace braze::codegen::cpu
