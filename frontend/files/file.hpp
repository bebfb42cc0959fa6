// Reading a file, and replacing one atomically. Errors name the operator and the path.
#pragma once
#include <sys/stat.h>

#include <cstdio>
#include <filesystem>
#include <span>

#include "braze/tensor.hpp"
#include "frontend/tensor/operator_scope.hpp"
#include "ir/text/lexer.hpp"
#include "support/descriptor.hpp"

namespace braze::frontend {

/// It is read and not mapped, since another program may rewrite or shorten the file at any time.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_.get(); }
  uint64_t size() const { return status_.st_size; }

  /// Throws if the file has changed since it was opened, so nothing mixes two versions of it.
  void read(uint64_t offset, std::span<char> into) const;
  /// Fewer bytes if the file ends sooner.
  std::string text(uint64_t offset, uint64_t count) const;
  void require_unchanged() const;

  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    reject("{}: {}", path_.string(), fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  std::filesystem::path path_;
  support::Descriptor descriptor_;
  struct stat status_{};
};

/// Is written beside its path, and takes that only when it is published.
class NewFile {
 public:
  explicit NewFile(const std::filesystem::path& path);
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile();

  std::FILE* stream() const { return file_; }
  void write(std::string_view bytes);
  /// Puts all of it on the disk, under a temporary name, which it returns. Then only a rename is left to fail.
  const std::filesystem::path& stage();
  void publish();
  [[noreturn]] void fail(std::string_view cause) const;

 private:
  void require(bool has_worked) const;

  std::filesystem::path path_, temporary_;
  std::FILE* file_ = nullptr;
  bool is_named_ = false;  // whether it is at `temporary_` already
};

/// A link is followed, as a plain write would, even if its target is yet to be made.
std::filesystem::path behind_links(std::filesystem::path path);
/// The new name reaches the disk before any later one does.
void rename_durably(const std::filesystem::path& from, const std::filesystem::path& to);
/// False too if it cannot be looked at.
bool is_there(const std::filesystem::path& path);

/// A name that comes from a file, for a message: quoted, and short however long it is.
std::string show_name(std::string_view name);
/// Files are read and written when the call runs, and a trace would do it only once.
void reject_in_trace();

}  // namespace braze::frontend
