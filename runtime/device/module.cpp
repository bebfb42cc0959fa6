#include "runtime/device/module.hpp"

namespace braze::runtime::cuda {

Module::Module(const Gpu& gpu, std::string id, const std::string& image)
    : gpu_(gpu), id_(std::move(id)), module_(gpu.load_module(image)) {}

Module::~Module() { gpu_.drop_module(module_); }

CUfunc_st* Module::function(const char* name) const {
  CUfunc_st* found = nullptr;
  driver().cuModuleGetFunction(&found, module_, name);
  return found;
}

void launch_with(CUfunc_st* function, int64_t blocks, int threads, Stream stream, std::span<const void*> arguments) {
  if (blocks == 0) return;
  driver().cuLaunchKernel(function, std::min(blocks, ir::most_blocks), 1, 1, threads, 1, 1, 0, stream,
                          const_cast<void**>(arguments.data()), nullptr);  // NOLINT(*-const-cast): it only reads them
}

}  // namespace braze::runtime::cuda
