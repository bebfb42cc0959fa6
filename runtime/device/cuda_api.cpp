#include "runtime/device/cuda_api.hpp"

#include "support/diagnostics.hpp"
#include "support/log.hpp"
#include "support/nvidia_library.hpp"

namespace braze::runtime::cuda {
namespace {

// Each function comes in the form that it had in this release.
constexpr int cuda_version = 12000;
constexpr int deinitialized_status = 4;

/// These two work before cuInit, and after it has failed.
struct Loader {
  int (*get_address)(const char*, void**, int, uint64_t, int*) = nullptr;
  int (*get_error_name)(int, const char**) = nullptr;
  int (*get_error_string)(int, const char**) = nullptr;

  static const Loader& get() {
    static const auto* const loader = new Loader;
    return *loader;
  }

  template <class Function>
  void find(const char* name, Function*& function) const {
    void* address = nullptr;
    if (get_address(name, &address, cuda_version, 0, nullptr) != 0 || address == nullptr)
      support::fail("NVIDIA's driver has no {}. Braze needs one for CUDA 12 or newer.", name);
    function = reinterpret_cast<Function*>(address);
  }

 private:
  Loader() {
    support::NvidiaLibrary("CUDA needs NVIDIA's driver", {"libcuda.so.1"}).find("cuGetProcAddress_v2", get_address);
    find("cuGetErrorName", get_error_name);
    find("cuGetErrorString", get_error_string);
  }
};

std::string describe(std::string_view name, int status) {
  auto ask = [&](int (*get)(int, const char**)) {
    const char* text = nullptr;
    return get(status, &text) == 0 ? std::string(text) : std::to_string(status);
  };
  return fmt::format("CUDA's {} failed with {}: {}", name, ask(Loader::get().get_error_name),
                     ask(Loader::get().get_error_string));
}

}  // namespace

const Driver& driver() {
  static const Driver loaded = [] {
    Driver found;
#define BRAZE_FIND(entry, ...) Loader::get().find(#entry, found.entry.unchecked);
    BRAZE_DRIVER_ENTRIES(BRAZE_FIND)
#undef BRAZE_FIND
    found.cuInit(0);
    return found;
  }();
  return loaded;
}

void fail_call(std::string_view name, int status) { support::fail("{}", describe(name, status)); }

void log_failure(std::string_view name, int status) noexcept try {
  if (status != deinitialized_status) support::log_warning(describe(name, status));
} catch (...) {  // NOLINT(bugprone-empty-catch): there is no one left to tell
}

}  // namespace braze::runtime::cuda
