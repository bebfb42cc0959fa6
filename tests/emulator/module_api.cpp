// Entry points for modules and launches.
#include <cstring>

#include "emulator/block.hpp"
#include "emulator/compiler.hpp"
#include "emulator/image.hpp"
#include "emulator/stream.hpp"

namespace emulator {
namespace {

constexpr Dimensions largest_grid{0x7fffffff, 65535, 65535};
constexpr Dimensions largest_block{1024, 1024, 64};
constexpr size_t most_parameter_bytes = 4096;

struct Module {
  Device* device;
  std::shared_ptr<const Program> program;  // queued launches share it
  std::map<std::string, CUfunction> functions{};
  std::map<uintptr_t, Mark> last_launches{};  // by stream
};

struct Function {
  std::string name;
  const Kernel* kernel;
  std::weak_ptr<Module> module;
};

using Modules = Handles<CUmodule, Module>;
using Functions = Handles<CUfunction, Function>;

/// The values of a launch's parameters, copied at the call.
struct Arguments {
  Arguments(const Kernel& kernel, void* const* values) {
    size_t used = 0;
    for (unsigned i = 0; i < kernel.parameter_count; ++i) {
      require(values != nullptr && values[i] != nullptr, "a parameter is missing");
      const size_t offset = (used + kernel.alignments[i] - 1) / kernel.alignments[i] * kernel.alignments[i];
      used = offset + kernel.sizes[i];
      require(used <= bytes.size(), "more than 4096 bytes of parameters");
      pointers.push_back(std::memcpy(&bytes[offset], values[i], kernel.sizes[i]));
    }
  }

  alignas(std::max_align_t) std::array<std::byte, most_parameter_bytes> bytes;
  std::vector<void*> pointers;
};

std::string source_in(std::string_view image) {
  const auto target = [&](std::string_view tag) { return std::stoi(image.data() + tag.size()); };
  if (image.starts_with(cubin_tag)) {
    require(target(cubin_tag) == compute_capability(), "a cubin for another architecture",
            CUDA_ERROR_NO_BINARY_FOR_GPU);
  } else {
    require(image.starts_with(ptx_tag), "not made by the emulated NVRTC", CUDA_ERROR_INVALID_IMAGE);
    require(target(ptx_tag) <= compute_capability(), "PTX newer than the device", CUDA_ERROR_INVALID_PTX);
  }
  return std::string(image.substr(image.find('\n') + 1));
}

void load_module(CUmodule* handle, const void* image) {
  Module module{&current_device(), nullptr};
  module.device->check_health();
  require(image != nullptr, "no image");
  const std::string source = source_in(static_cast<const char*>(image));
  unlocked([&] { module.program = std::make_shared<Program>(compile(source)); });
  output(handle) = Modules::add(std::make_shared<Module>(std::move(module)));
}

void unload_module(CUmodule handle) {
  const Module& module = *Modules::at(handle);
  require(module.device == &current_device(), "the module is not in the current context", CUDA_ERROR_INVALID_CONTEXT);
  for (const auto& [stream, launch] : module.last_launches) require(launch.reached(), "its kernels are still queued");
  for (const auto& [name, function] : module.functions) Functions::remove(function);
  Modules::remove(handle);
}

void get_function(CUfunction* function, CUmodule handle, const char* name) {
  current_device().check_health();
  require(name != nullptr, "no name");
  const std::shared_ptr<Module>& module = Modules::at(handle);
  const Kernel* kernel = module->program->find(name);
  if (kernel == nullptr) fail(CUDA_ERROR_NOT_FOUND, "no kernel is called ", name);
  CUfunction& known = module->functions[name];
  if (known == nullptr) known = Functions::add(std::make_shared<Function>(Function{name, kernel, module}));
  output(function) = known;
}

bool fits(const Dimensions& size, const Dimensions& largest) {
  return size.x <= largest.x && size.y <= largest.y && size.z <= largest.z && size.count() > 0;
}

void launch_kernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream_handle, void** values,
                   void** extra) {
  const Device& device = current_device();
  const Function& function = *Functions::at(handle);
  const std::shared_ptr<Module> module = function.module.lock();
  Stream& stream = stream_at(stream_handle);
  require(module->device == &device, "the kernel belongs to another context", CUDA_ERROR_INVALID_HANDLE);
  require(&stream.device == &device, "the stream belongs to another context", CUDA_ERROR_INVALID_HANDLE);

  const Launch launch{&device, module->program, function.kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}};
  require(fits(launch.grid, largest_grid), "the grid is empty or too large");
  require(fits(launch.block, largest_block) && launch.block.count() <= most_threads_per_block,
          "the block is empty or too large");
  require(launch.block.count() <= launch.kernel->most_threads, "the block exceeds the kernel's __launch_bounds__");
  require(shared_bytes <= most_shared_bytes, "more than 48 KB of shared memory");
  require(extra == nullptr, "only kernelParams is emulated", CUDA_ERROR_NOT_SUPPORTED);

  const auto arguments = std::make_shared<Arguments>(*launch.kernel, values);
  submit(stream, {function.name, [launch, arguments] { run_grid(launch, arguments->pointers.data()); }});
  if (stream.capture) {
    stream.capture->graph.modules.emplace_back(module);
  } else {
    module->last_launches[stream.id] = stream.end();
  }
}

}  // namespace

std::vector<EntryPoint> module_entry_points() {
  return {
      ENTRY_POINT(cuModuleLoadData, 2000, load_module),
      ENTRY_POINT(cuModuleUnload, 2000, unload_module),
      ENTRY_POINT(cuModuleGetFunction, 2000, get_function),
      ENTRY_POINT(cuLaunchKernel, 4000, launch_kernel),
  };
}

}  // namespace emulator
