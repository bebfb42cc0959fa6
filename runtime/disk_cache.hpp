// Object code and function records on disk. docs/cache.md describes the files.
//
// Nothing here throws: an entry that cannot be trusted is a miss, and one that cannot be written costs a warning.
#pragma once
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace braze::runtime {

inline constexpr int cache_format_version = 1;

/// 128 bits of xxHash, in hexadecimal.
std::string digest(std::string_view bytes);

struct KernelEntry {
  std::string id;
  std::string target;
  std::string code;  // the kernel's text
  double compile_seconds = 0;
  std::string object;
};

struct FunctionRecord {
  struct Kernel {
    std::string id;
    std::vector<std::string> operators;
  };

  std::string name, signature, cause, trace;
  std::vector<Kernel> kernels;
};

class DiskCache {
 public:
  /// An empty path makes a cache that holds nothing.
  explicit DiskCache(const std::filesystem::path& directory);

  std::optional<KernelEntry> load_kernel(const std::string& id) const;
  void store(const KernelEntry& kernel) const;
  void store(const FunctionRecord& function) const;

  std::vector<std::string> kernel_ids() const;
  std::vector<FunctionRecord> functions() const;

 private:
  std::filesystem::path kernel_path(const std::string& id) const;
  std::vector<std::filesystem::path> files_in(std::string_view folder, std::string_view extension) const;

  std::filesystem::path root_;  // of this format version
};

}  // namespace braze::runtime
