#include "driver/llvm/loader.hpp"

#include <dlfcn.h>
#include <llvm-c/LLJIT.h>
#include <sleef.h>

#include <bit>
#include <mutex>
#include <unordered_map>

#include "codegen/cpu/compile.hpp"
#include "codegen/cpu/llvm_handles.hpp"
#include "runtime/host/memory_pool.hpp"
#include "support/log.hpp"

namespace braze::driver {
namespace {

using codegen::cpu::throw_on_error;
using runtime::KernelFunction;

// LLVM ends the process if it cannot map a section. An object needs some pages, and malloc grows by up to a megabyte.
constexpr size_t linking_headroom = size_t{8} << 20;

class Loader {
 public:
  static Loader& get() {
    return support::forever([] {
      runtime::require_headroom(linking_headroom, "starting LLVM");
      return Loader();
    });
  }

  LoadedCode find(const std::string& symbol) {
    std::unique_lock lock(mutex_);
    return entries_.contains(symbol) ? share(symbol, lock) : nullptr;
  }

  LoadedCode load(const std::string& symbol, std::string_view object) {
    std::unique_lock lock(mutex_);
    if (entries_.contains(symbol)) return share(symbol, lock);
    runtime::require_headroom(linking_headroom + 2 * object.size(), "loading a kernel");
    LLVMOrcResourceTrackerRef tracker = LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit_));
    LLVMOrcExecutorAddress address = 0;
    LLVMErrorRef error = LLVMOrcLLJITAddObjectFileWithRT(
        jit_, tracker, LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), symbol.c_str()));
    if (error == nullptr) error = LLVMOrcLLJITLookup(jit_, &address, symbol.c_str());
    if (error != nullptr) unload(tracker);
    throw_on_error(error, "load a kernel");
    entries_.emplace(symbol, Entry{std::bit_cast<KernelFunction>(address), tracker});
    return share(symbol, lock);
  }

 private:
  // Counted under the mutex, and not by a weak_ptr, so that a symbol is never loaded while it is being unloaded.
  struct Entry {
    KernelFunction function;
    LLVMOrcResourceTrackerRef tracker;
    int users = 0;
  };

  Loader() {
    codegen::cpu::initialize_llvm();
    throw_on_error(LLVMOrcCreateLLJIT(&jit_, nullptr), "start");
    LLVMOrcExecutionSessionSetErrorReporter(
        LLVMOrcLLJITGetExecutionSession(jit_),
        [](void*, LLVMErrorRef error) {
          const codegen::cpu::Owned<char*, LLVMDisposeErrorMessage> message(LLVMGetErrorMessage(error));
          support::log_warning(message.get());
        },
        nullptr);
    // A host that opens Braze with dlopen does not make SLEEF's symbols global, so they are looked up in its file.
    Dl_info sleef{};
    support::ensure(dladdr(std::bit_cast<void*>(&Sleef_exp_u10), &sleef) != 0, "SLEEF is not loaded");
    LLVMOrcDefinitionGeneratorRef generator = nullptr;
    throw_on_error(LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(
                       &generator, sleef.dli_fname, LLVMOrcLLJITGetGlobalPrefix(jit_), nullptr, nullptr),
                   "open SLEEF");
    LLVMOrcJITDylibAddGenerator(LLVMOrcLLJITGetMainJITDylib(jit_), generator);
  }

  LoadedCode share(const std::string& symbol, std::unique_lock<support::Mutex>& lock) {
    Entry& entry = entries_.at(symbol);
    ++entry.users;
    lock.unlock();
    return {&entry.function, [this, symbol](const KernelFunction*) { release(symbol); }};
  }

  void release(const std::string& symbol) {
    const std::scoped_lock lock(mutex_);
    const auto entry = entries_.find(symbol);
    if (--entry->second.users > 0) return;
    unload(entry->second.tracker);
    entries_.erase(entry);
  }

  void unload(LLVMOrcResourceTrackerRef tracker) {
    if (LLVMErrorRef error = LLVMOrcResourceTrackerRemove(tracker)) LLVMConsumeError(error);
    LLVMOrcReleaseResourceTracker(tracker);
    // Sweeping the pool of names takes time in their number, so it is done once per that many unloads.
    if (++unloads_since_sweep_ < entries_.size()) return;
    unloads_since_sweep_ = 0;
    LLVMOrcSymbolStringPoolClearDeadEntries(
        LLVMOrcExecutionSessionGetSymbolStringPool(LLVMOrcLLJITGetExecutionSession(jit_)));
  }

  support::Mutex mutex_;
  LLVMOrcLLJITRef jit_ = nullptr;
  std::unordered_map<std::string, Entry> entries_;
  size_t unloads_since_sweep_ = 0;
};

}  // namespace

LoadedCode find_loaded(const std::string& symbol) { return Loader::get().find(symbol); }

LoadedCode load_object(const std::string& symbol, std::string_view object) {
  return Loader::get().load(symbol, object);
}

}  // namespace braze::driver
