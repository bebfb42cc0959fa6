// The folder that holds this version's entries. All access goes through its descriptor, so the folder that was checked
// is the one that is used. What fails throws an Error that gives the reason and not the path.
#pragma once
#include <chrono>
#include <filesystem>
#include <optional>
#include <vector>

#include "driver/cache/entry.hpp"
#include "support/descriptor.hpp"

namespace braze::driver {

/// A file takes whole blocks of this size on most file systems.
inline constexpr int64_t cache_block = 4096;

struct CacheFile {
  enum class Kind : uint8_t { kernel, plan, function, partial };
  using Clock = std::chrono::system_clock;

  Kind kind = Kind::kernel;
  std::string id;
  int64_t bytes = 0;  // in whole blocks
  Clock::time_point last_use{};

  std::string name() const;
  /// Whether it is what a process that was killed has left half written.
  bool is_abandoned() const;
};

class CacheFolder {
 public:
  /// Nothing if there is none yet.
  static std::optional<CacheFolder> find(const std::filesystem::path& directory);
  /// Makes the folders that are missing, private to the user.
  static CacheFolder make(const std::filesystem::path& directory);
  static std::filesystem::path path_in(const std::filesystem::path& directory);

  const std::filesystem::path& path() const { return path_; }
  /// Why another user could have put code here, and what to do about it.
  const std::optional<std::string>& distrust() const { return distrust_; }

  /// The regular files that have names as Braze gives them. It touches no others.
  std::vector<CacheFile> files() const;
  /// Nothing if it is missing.
  std::optional<Entry> read(const CacheFile& file) const;
  std::optional<std::string> read_summary(const CacheFile& file) const;
  void mark_used(const CacheFile& file) const;
  /// By rename, so a reader sees all of it or none. Returns by how many bytes the folder has grown.
  int64_t publish(const CacheFile& file, const Entry& entry) const;
  void remove(const CacheFile& file) const;

  /// Follows no link. A new file is private.
  support::Descriptor open(const std::string& name, int flags) const;

 private:
  CacheFolder(const std::filesystem::path& directory, const support::Descriptor& outer, support::Descriptor own);

  std::filesystem::path path_;
  support::Descriptor folder_;
  std::optional<std::string> distrust_;
};

/// Throws where a write would raise SIGXFSZ, which ends the process.
void require_file_size_limit(int64_t bytes);

}  // namespace braze::driver
