#include "runtime/kernel_cache.hpp"

#include <array>
#include <chrono>

#include "codegen/cpu/compile.hpp"
#include "ir/diagnostics.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/log.hpp"

namespace braze::runtime {
namespace {

/// Threads that want the same kernel take turns, so it is compiled once. Different kernels rarely share a mutex.
std::mutex& mutex_for(const std::string& id) {
  static auto* const mutexes = new std::array<std::mutex, 64>;
  return (*mutexes)[std::hash<std::string>()(id) % mutexes->size()];
}

LoadedCode load_from_disk(const DiskCache& disk, const std::string& id, const std::string& symbol) {
  const std::optional<KernelEntry> entry = disk.load_kernel(id);
  try {
    return entry ? load_object(symbol, entry->object) : nullptr;
  } catch (const Error& error) {
    log_warning(fmt::format("kernel {} is compiled again. {}", id, error.what()));
    return nullptr;
  }
}

}  // namespace

std::string kernel_id(const ir::Kernel& kernel, const codegen::cpu::Target& target) {
  return digest(compiler_identity(target) + '\n' + print(kernel) + to_string(make_schedule(kernel, target)));
}

LoadedCode obtain_code(const std::string& id, const ir::Kernel& kernel, const codegen::cpu::Target& target,
                       Counters& counters) {
  const std::string symbol = "braze_" + id;
  const DiskCache disk(Settings::get().cache_dir());
  Counters& totals = Settings::get().totals;
  const std::scoped_lock lock(mutex_for(id));

  LoadedCode code = find_loaded(symbol);
  if (!code) code = load_from_disk(disk, id, symbol);
  if (code) {
    ++counters.kernels_loaded;
    ++totals.kernels_loaded;
    return code;
  }

  const auto start = std::chrono::steady_clock::now();
  KernelEntry entry{id, target.cpu, print(kernel), 0, codegen::cpu::compile(kernel, target, symbol)};
  entry.compile_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  log_debug(fmt::format("compiled {} in {:.1f} ms:\n{}", id, entry.compile_seconds * 1e3, entry.code));
  code = load_object(symbol, entry.object);
  disk.store(entry);
  ++counters.kernels_compiled;
  ++totals.kernels_compiled;
  return code;
}

}  // namespace braze::runtime
