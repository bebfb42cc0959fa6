#include "runtime/device/module.hpp"

#include "codegen/cuda/schedule.hpp"
#include "driver/cache/kernel_cache.hpp"

namespace braze::runtime::cuda {
namespace {

/// The modules that some plan holds, by device and id.
class LoadedModules {
 public:
  static LoadedModules& get() {
    return support::forever([] { return LoadedModules(); });
  }

  std::shared_ptr<const Module> find(const Gpu& gpu, const std::string& id) {
    const std::scoped_lock lock(mutex_);
    const auto found = modules_.find({gpu.index(), id});
    return found == modules_.end() ? nullptr : found->second.lock();
  }

  void add(const Gpu& gpu, const std::shared_ptr<const Module>& module) {
    const std::scoped_lock lock(mutex_);
    modules_[{gpu.index(), module->id()}] = module;
  }

  void forget(const Gpu& gpu, const std::string& id) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = modules_.find({gpu.index(), id}); found != modules_.end() && found->second.expired())
      modules_.erase(found);
  }

 private:
  support::Mutex mutex_;
  std::map<std::pair<int, std::string>, std::weak_ptr<const Module>> modules_;
};

}  // namespace

std::shared_ptr<const Module> Module::obtain(const Gpu& gpu, const std::string& source, const std::string& text,
                                             Counters& counters) {
  const codegen::cuda::Target target = gpu.target();
  const std::string id = support::digest(compiler_identity(target) + '\n' + source);
  std::shared_ptr<const Module> module;
  driver::obtain_kernel(id, counters,
                        {.find = [&] { return (module = LoadedModules::get().find(gpu, id)) != nullptr; },
                         .load =
                             [&](const std::string& image) {
                               LoadedModules::get().add(gpu, module = std::make_shared<Module>(gpu, id, image));
                             },
                         .compile =
                             [&] {
                               auto [image, ptx, log] = compile(source, target);
                               return driver::KernelRecord{.target = target.name(),
                                                           .text = text,
                                                           .object = std::move(image),
                                                           .source = source,
                                                           .ptx = std::move(ptx)};
                             }});
  return module;
}

Module::Module(const Gpu& gpu, std::string id, const std::string& image) : gpu_(gpu), id_(std::move(id)) {
  driver().cuModuleLoadData(&module_, image.data());
}

Module::~Module() {
  LoadedModules::get().forget(gpu_, id_);
  gpu_.release([&] {
    gpu_.wait_for_all_streams();  // its kernels may still be queued
    call_in_destructor(driver().cuModuleUnload, module_);
  });
}

CUfunc_st* Module::function(const char* name) const {
  CUfunc_st* found = nullptr;
  driver().cuModuleGetFunction(&found, module_, name);
  return found;
}

void launch_with(CUfunc_st* function, int64_t blocks, int threads, Stream stream, std::span<const void*> arguments) {
  if (blocks == 0) return;
  driver().cuLaunchKernel(function, std::min(blocks, codegen::cuda::most_blocks), 1, 1, threads, 1, 1, 0, stream,
                          const_cast<void**>(arguments.data()), nullptr);  // NOLINT(*-const-cast): it only reads them
}

}  // namespace braze::runtime::cuda
