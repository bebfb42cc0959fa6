// A program's file: a header, the manifest, and the sections, with no gaps. A digest covers every byte.
#pragma once
#include <filesystem>
#include <fstream>

#include "ir/plan/manifest.hpp"

namespace braze::runtime {

inline constexpr std::string_view program_magic =
    "\x89"
    "BRAZE\r\n";
inline constexpr uint64_t program_format_version = 1;

/// All that stands before the sections.
std::string program_head(const ir::Manifest& manifest);

/// It is read and not mapped, since another program may rewrite it at any time. Errors do not name it.
class ProgramFile {
 public:
  explicit ProgramFile(const std::filesystem::path& path);

  /// Tests all, and keeps those that are wanted.
  std::vector<std::shared_ptr<std::byte>> read_sections(const std::vector<bool>& is_wanted);

  ir::Manifest manifest;

 private:
  void read(void* into, uint64_t bytes);

  std::ifstream stream_;
};

}  // namespace braze::runtime
