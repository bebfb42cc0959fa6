// Finding things in a cache.
#pragma once
#include "driver/cache/folder.hpp"
#include "driver/cache/records.hpp"

namespace braze::tools {

using driver::CacheFile;
using driver::CacheFolder;

/// Nothing if there is no cache yet. It warns of one that programs would not use.
std::optional<CacheFolder> open_cache(const std::filesystem::path& directory);

/// Enough of it to tell the entries of any cache apart.
std::string short_id(std::string_view id);

struct Damage {
  CacheFile file;
  std::string problem;
};

/// Reads all of each entry.
std::vector<Damage> find_damage(const CacheFolder& folder, const std::vector<CacheFile>& files);

/// The summaries of all entries.
struct CacheIndex {
  template <class Record>
  struct Item {
    CacheFile file;
    Record record;
  };
  using Kernel = Item<driver::KernelRecord>;
  using Function = Item<driver::FunctionRecord>;

  /// It warns of those that cannot be read.
  explicit CacheIndex(const std::filesystem::path& directory);

  std::optional<CacheFolder> folder;
  std::vector<Function> functions;
  std::vector<CacheFile> plans;
  std::map<std::string, Kernel> kernels;
};

/// In a folder that Braze may never have used, a name proves nothing, and only whole entries are its own.
std::vector<CacheFile> own_files(const std::optional<CacheFolder>& folder);

/// A whole entry, with its kernels if it is a function's. Those that are gone or damaged are missing.
struct LoadedEntry {
  LoadedEntry(const std::filesystem::path& directory, const std::string& prefix);

  CacheFile file;
  std::optional<driver::FunctionRecord> function;
  std::vector<driver::FunctionRecord::Kernel> kernel_names;
  std::map<std::string, driver::KernelRecord> kernels;
};

}  // namespace braze::tools
