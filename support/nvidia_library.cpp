#include "support/nvidia_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <filesystem>

#include "support/diagnostics.hpp"
#include "support/environment.hpp"

namespace braze::support {
namespace {

using Path = std::filesystem::path;

constexpr int oldest_major = 12, newest_major = 13;

int newest_usable_major() {
  constexpr int per_major = 1000;
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (driver == nullptr) return newest_major;
  const auto get_version = reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDriverGetVersion"));
  int version = 0;
  if (get_version == nullptr || get_version(&version) != 0) return newest_major;
  return std::max(version / per_major, oldest_major);
}

/// In the order of their names, and none if it cannot be read.
std::vector<Path> contents_of(const Path& folder) {
  std::error_code ignored;
  std::vector<Path> contents(std::filesystem::directory_iterator(folder, ignored), {});
  std::ranges::sort(contents);
  return contents;
}

/// The `lib` folders of Python environments: the one whose package holds this code, and those that are active.
std::vector<Path> environment_libraries() {
  std::vector<Path> folders;
  if (Dl_info own{}; dladdr(reinterpret_cast<void*>(&newest_usable_major), &own) != 0) {
    for (Path above = own.dli_fname; above.has_relative_path(); above = above.parent_path()) {
      if (above.filename() == "site-packages" || above.filename() == "dist-packages")
        folders.push_back(above.parent_path().parent_path());
    }
  }
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const Path prefix = environment(variable); !prefix.empty()) folders.push_back(prefix / "lib");
  }
  return folders;
}

std::vector<Path> toolkit_folders() {
  std::vector<Path> folders;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const Path root = environment(variable); !root.empty())
      folders.insert(folders.end(), {root / "lib64", root / "lib"});
  }
  for (const Path& libraries : environment_libraries()) {
    // pip has a folder for each library of CUDA 12, and one for all of 13.
    for (const Path& python : contents_of(libraries)) {
      if (!python.filename().string().starts_with("python3")) continue;
      for (const char* packages : {"site-packages", "dist-packages"}) {
        for (const Path& package : contents_of(python / packages / "nvidia")) folders.push_back(package / "lib");
      }
    }
    folders.push_back(libraries);  // conda's
  }
  folders.emplace_back("/usr/local/cuda/lib64");
  return folders;
}

}  // namespace

std::vector<std::string> toolkit_names(std::string_view library, int lag) {
  std::vector<std::string> versions;
  for (int major = newest_usable_major(); major >= oldest_major; --major)
    versions.push_back(fmt::format("{}.so.{}", library, major - lag));
  return toolkit_paths(versions);
}

std::vector<std::string> toolkit_paths(const std::vector<std::string>& versions) {
  std::vector<std::string> names = versions;
  for (const Path& folder : toolkit_folders()) {
    for (const std::string& version : versions) {
      if (std::error_code ignored; exists(folder / version, ignored)) names.push_back(folder / version);
    }
  }
  return names;
}

NvidiaLibrary::NvidiaLibrary(std::string_view need, const std::vector<std::string>& names) {
  std::vector<std::string> causes;
  for (const int mode : {RTLD_NOLOAD, 0}) {
    for (const std::string& name : names) {
      name_ = name;
      handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | mode);
      if (handle_ != nullptr) return;
      if (mode == 0) causes.emplace_back(dlerror());  // NOLINT(concurrency-mt-unsafe): glibc's is per thread
    }
  }
  fail("{}, and it cannot be loaded: {}", need, join(causes, std::identity(), "; "));
}

void NvidiaLibrary::load_neighbour(const std::string& name) const {
  std::error_code ignored;
  dlopen((std::filesystem::canonical(path(), ignored).parent_path() / name).c_str(), RTLD_NOW | RTLD_LOCAL);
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
