#include "codegen/cpu/target.hpp"

#include <llvm-c/TargetMachine.h>

#include <algorithm>
#include <vector>

#include "codegen/cpu/llvm_handles.hpp"
#include "codegen_fingerprint.hpp"

namespace braze::codegen::cpu {
namespace {

/// LLVM lists features in the order of a hash table, which is no basis for a cache key.
std::string sorted_features(std::string_view list) {
  std::vector<std::string_view> features;
  while (!list.empty()) {
    features.push_back(list.substr(0, list.find(',')));
    list.remove_prefix(std::min(features.back().size() + 1, list.size()));
  }
  std::ranges::sort(features);
  return support::join(features, [](std::string_view feature) { return feature; }, ",");
}

}  // namespace

bool Target::has(std::string_view feature) const {
  return ("," + features + ",").find(fmt::format(",+{},", feature)) != std::string::npos;
}

int Target::register_bytes() const {
  if (has("avx512f")) return 64;
  return has("avx") ? 32 : 16;
}

int Target::register_count() const { return has("avx512f") || triple.starts_with("aarch64") ? 32 : 16; }

Target host_target() {
  return {take_message(LLVMGetDefaultTargetTriple()), take_message(LLVMGetHostCPUName()),
          sorted_features(take_message(LLVMGetHostCPUFeatures()))};
}

std::string llvm_version() {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned patch = 0;
  LLVMGetVersion(&major, &minor, &patch);
  return fmt::format("{}.{}.{}", major, minor, patch);
}

std::string compiler_identity(const Target& target) {
  return fmt::format("braze {} llvm {} {} {} {} {}", fingerprint, llvm_version(), target.triple, target.cpu,
                     target.tuning, target.features);
}

}  // namespace braze::codegen::cpu
