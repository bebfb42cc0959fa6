#include "driver/cache/kernel_cache.hpp"

#include <array>
#include <chrono>
#include <mutex>

#include "codegen/cpu/compile.hpp"
#include "driver/cache/disk_cache.hpp"
#include "driver/cache/in_use.hpp"
#include "runtime/host/memory_pool.hpp"
#include "support/diagnostics.hpp"
#include "support/log.hpp"

namespace braze::driver {
namespace {

// LLVM ends the process when an allocation fails. Programs of a thousand nodes compile in under 20 MB.
constexpr size_t compiling_headroom = size_t{128} << 20;

/// Threads that want the same kernel take turns, so it is compiled once. Different kernels rarely share a mutex.
support::Mutex& mutex_for(const std::string& id) {
  static constinit std::array<support::Mutex, 256> mutexes;
  return mutexes[std::hash<std::string>()(id) % mutexes.size()];
}

bool load_from_disk(const std::string& id, const KernelSource& source) {
  const std::optional<KernelRecord> kernel = load_kernel(id);
  try {
    if (kernel) source.load(kernel->object);
    return kernel.has_value();
  } catch (const Error& error) {
    report_bad_kernel(id, error.what());
    return false;
  }
}

std::string symbol_for(const std::string& id) { return "braze_" + id; }

std::string module_id(const std::string& source, codegen::cuda::Target target) {
  return support::digest(compiler_identity(target) + '\n' + source);
}

KernelRecord compile_record(const ir::Kernel& kernel, const codegen::cpu::Target& target, const std::string& id) {
  auto [object, bitcode] = codegen::cpu::compile(kernel, target, symbol_for(id));
  return {.target = target.cpu, .text = print(kernel), .object = std::move(object), .bitcode = std::move(bitcode)};
}

KernelRecord compile_record(const std::string& source, const std::string& text, codegen::cuda::Target target) {
  auto [image, ptx, log] = compile(source, target);
  return {.target = target.name(), .text = text, .object = std::move(image), .source = source, .ptx = std::move(ptx)};
}

std::string obtain_bytes(const std::string& id, std::function<KernelRecord()> compile) {
  std::string bytes;
  runtime::Counters counters;
  obtain_kernel(id, counters,
                {[] { return false; }, [&](const std::string& object) { bytes = object; }, std::move(compile)});
  return bytes;
}

}  // namespace

std::string kernel_id(const ir::Kernel& kernel, const codegen::cpu::Target& target) {
  return support::digest(compiler_identity(target) + '\n' + print(kernel));
}

void obtain_kernel(const std::string& id, runtime::Counters& counters, const KernelSource& source) {
  runtime::Counters& totals = runtime::Settings::get().totals;
  support::NoFork::give_way();
  const std::scoped_lock lock(mutex_for(id));
  if (source.find() || load_from_disk(id, source)) {
    ++counters.kernels_loaded;
    ++totals.kernels_loaded;
    return;
  }

  runtime::require_headroom(compiling_headroom, "compiling a kernel");
  const auto start = std::chrono::steady_clock::now();
  KernelRecord kernel = source.compile();
  kernel.compile_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  support::log_debug(fmt::format("compiled {} in {:.1f} ms:\n{}", id, kernel.compile_seconds * 1e3, kernel.text));
  source.load(kernel.object);
  store_kernel(id, kernel);
  ++counters.kernels_compiled;
  ++totals.kernels_compiled;
}

runtime::CpuCode obtain_code(const ir::Kernel& kernel, const codegen::cpu::Target& target,
                             runtime::Counters& counters) {
  const std::string id = kernel_id(kernel, target);
  LoadedCode code;
  obtain_kernel(id, counters,
                {.find = [&] { return (code = find_loaded(symbol_for(id))) != nullptr; },
                 .load = [&](const std::string& object) { code = load_object(symbol_for(id), object); },
                 .compile = [&] { return compile_record(kernel, target, id); }});
  return {id, code};
}

std::string obtain_object(const ir::Kernel& kernel, const codegen::cpu::Target& target) {
  const std::string id = kernel_id(kernel, target);
  return obtain_bytes(id, [&] { return compile_record(kernel, target, id); });
}

std::string obtain_image(const std::string& source, const std::string& text, codegen::cuda::Target target) {
  return obtain_bytes(module_id(source, target), [&] { return compile_record(source, text, target); });
}

std::shared_ptr<const runtime::cuda::Module> obtain_module(const runtime::cuda::Gpu& gpu, const std::string& source,
                                                           const std::string& text, runtime::Counters& counters) {
  using runtime::cuda::Module;
  const codegen::cuda::Target target = codegen::cuda::target_for(gpu.capability());
  const std::string id = module_id(source, target);
  const std::string key = fmt::format("{} on {}", id, gpu.index());
  std::shared_ptr<const Module> module;
  obtain_kernel(id, counters,
                {.find = [&] { return (module = InUse<Module>::get().find(key)) != nullptr; },
                 .load =
                     [&](const std::string& image) {
                       module = InUse<Module>::get().add(key, std::make_unique<Module>(gpu, id, image));
                     },
                 .compile = [&] { return compile_record(source, text, target); }});
  return module;
}

}  // namespace braze::driver
