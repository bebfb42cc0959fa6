#pragma once
#include <span>

#include "runtime/kernel_cache.hpp"

namespace braze::runtime {

/// A kernel that is ready to run on this processor.
class CpuKernel {
 public:
  CpuKernel(const ir::Kernel& kernel, const codegen::cpu::Target& target, Counters& counters);

  const std::string& id() const { return id_; }
  /// `addresses` has one for each buffer; those of scratch are ignored.
  void launch(std::span<void* const> addresses, std::span<const int64_t> scalars) const;

 private:
  int64_t count_chunks(int64_t tasks, int64_t work, std::span<const int64_t> scalars) const;

  std::string id_;
  std::vector<ir::Buffer> buffers_;
  codegen::cpu::Schedule schedule_;
  LoadedCode code_;
  bool is_plain_;  // it has no buffer that the launch must provide or fill
};

}  // namespace braze::runtime
