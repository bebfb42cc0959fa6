// NVIDIA's libraries are loaded on first use, so that one binary serves machines with and without them.
#pragma once
#include <string>
#include <vector>

namespace braze::support {

/// The names to try for one of the toolkit's libraries: on the loader's path, in CUDA_HOME, where pip and conda install
/// it, and in the toolkit's default folder. Versions that a driver already loaded is too old for are left out.
/// Some libraries' versions are `lag` behind the toolkit's.
std::vector<std::string> toolkit_names(std::string_view library, int lag = 0);
/// The same for files whose version does not follow the toolkit's.
std::vector<std::string> toolkit_paths(const std::vector<std::string>& versions);

/// Stays loaded for the rest of the process.
class NvidiaLibrary {
 public:
  /// The first of `names` that the process has loaded already, or else the first that loads. The error starts with
  /// `need`.
  NvidiaLibrary(std::string_view need, const std::vector<std::string>& names);

  /// Where it was found.
  std::string path() const;
  /// Loads the file of that name from the same folder, if it is there, so that a later search for it by name succeeds.
  void load_neighbour(const std::string& name) const;

  template <class Function>
  void find(const char* name, Function*& function) const {
    function = reinterpret_cast<Function*>(address_of(name));
  }

 private:
  void* address_of(const char* name) const;

  std::string name_;
  void* handle_ = nullptr;
};

}  // namespace braze::support
