// Kernel to object code: from memory, from disk, or from the compiler.
#pragma once
#include <functional>

#include "codegen/cpu/target.hpp"
#include "codegen/cuda/nvrtc.hpp"
#include "driver/cache/records.hpp"
#include "driver/llvm/loader.hpp"
#include "runtime/host/settings.hpp"

namespace braze::driver {

/// The cache key: it covers everything that the object code depends on, and nothing else.
std::string kernel_id(const ir::Kernel& kernel, const codegen::cpu::Target& target);

/// How a back end comes by one kernel.
struct KernelSource {
  std::function<bool()> find;                    // among those that are loaded
  std::function<void(const std::string&)> load;  // object code
  std::function<KernelRecord()> compile;
};

/// Counts in `counters`, and in the process's totals, whether it had to compile.
void obtain_kernel(const std::string& id, runtime::Counters& counters, const KernelSource& source);

runtime::CpuCode obtain_code(const ir::Kernel& kernel, const codegen::cpu::Target& target, runtime::Counters& counters);

/// `text` is what `braze cache` shows for it. The device's context must be current.
std::shared_ptr<const runtime::cuda::Module> obtain_module(const runtime::cuda::Gpu& gpu, const std::string& source,
                                                           const std::string& text, runtime::Counters& counters);

/// The same two for a program's file, which load nothing.
std::string obtain_object(const ir::Kernel& kernel, const codegen::cpu::Target& target);
std::string obtain_image(const std::string& source, const std::string& text, codegen::cuda::Target target);

}  // namespace braze::driver
