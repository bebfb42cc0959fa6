// Folders, files, their text, and other processes, for tests.
#pragma once
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace test {

/// A new folder, removed with this object. Its name has a space and a quote, as users' paths do.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  /// All files below it with that extension, in order.
  std::vector<std::filesystem::path> files(std::string_view extension) const;

 private:
  std::filesystem::path path_;
};

/// This process has a disk cache there while it exists.
struct TemporaryCache : TemporaryFolder {
  TemporaryCache();
  TemporaryCache(const TemporaryCache&) = delete;
  TemporaryCache& operator=(const TemporaryCache&) = delete;
  ~TemporaryCache();
};

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view text);
size_t occurrences(std::string_view text, std::string_view part);

/// What this process writes to standard error during `action`.
std::string standard_error_of(const std::function<void()>& action);

struct Outcome {
  int status;  // the exit code, or -1 after a signal
  std::string out, err;
};

/// Runs a program with no shell. `settings` are NAME=value, and come before this process's own environment.
Outcome run_program(std::vector<std::string> command, std::vector<std::string> settings = {});

}  // namespace test
