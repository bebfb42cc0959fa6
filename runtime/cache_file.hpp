// One file of the disk cache: a header with the format's version and a checksum, then the payload.
#pragma once
#include <filesystem>
#include <optional>
#include <string>

namespace braze::runtime {

/// Nothing if the file is missing, damaged, under another name than it was written to, or open to other users.
std::optional<std::string> read_cache_file(const std::filesystem::path& path);

/// Publishes by rename, so a reader sees all of it or none. Makes the folders that are missing, private to the user.
void write_cache_file(const std::filesystem::path& path, std::string_view payload);

}  // namespace braze::runtime
