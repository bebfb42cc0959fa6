#include "support/nvidia_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>

#include "support/diagnostics.hpp"

namespace braze::support {

std::vector<std::string> toolkit_names(std::string_view library) {
  constexpr int oldest_major = 12, newest_major = 13, per_major = 1000;
  int version = newest_major * per_major;
  if (void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD)) {
    const auto get_version = reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDriverGetVersion"));
    if (int reported = 0; get_version != nullptr && get_version(&reported) == 0) version = reported;
  }
  std::vector<std::string> names;
  for (int major = std::max(version / per_major, oldest_major); major >= oldest_major; --major) {
    for (const char* folder : {"", "/usr/local/cuda/lib64/"})
      names.push_back(fmt::format("{}{}.so.{}", folder, library, major));
  }
  return names;
}

NvidiaLibrary::NvidiaLibrary(std::string_view need, const std::vector<std::string>& names) {
  std::string cause;
  for (const int mode : {RTLD_NOLOAD, 0}) {
    for (const std::string& name : names) {
      name_ = name;
      handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | mode);
      if (handle_ != nullptr) return;
      if (mode == 0 && cause.empty()) cause = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc's is per thread
    }
  }
  fail("{}, and it cannot be loaded: {}", need, cause);
}

std::string NvidiaLibrary::path() const {
  const link_map* loaded = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0 ? loaded->l_name : name_;
}

void* NvidiaLibrary::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) fail("{} has no {}. Braze needs CUDA 12 or newer.", name_, name);
  return address;
}

}  // namespace braze::support
