// The bytes of one file of the disk cache. docs/cache.md describes them.
#pragma once
#include <map>
#include <string>

#include "support/hash.hpp"

namespace braze::driver {

inline constexpr int cache_format_version = 2;

struct Entry {
  std::string summary;  // all that a listing needs
  std::map<std::string, std::string> parts{};
};

std::string encode_entry(std::string_view name, const Entry& entry);

// These throw if the file is damaged, or has another name than it was written to.

/// How much of the file `decode_summary` needs. `start` has at least the first line.
size_t length_to_summary(std::string_view name, std::string_view start, size_t file_size);
std::string decode_summary(std::string_view name, std::string_view start, size_t file_size);
Entry decode_entry(std::string_view name, std::string_view bytes);

}  // namespace braze::driver
