// Numbers of bytes, as people write them.
#pragma once
#include <cstdint>
#include <string>

namespace braze::support {

/// Reads "4096", "500M", "1.5 GB" or "2GiB". Each unit is 1024 of the one before, however it is spelled.
int64_t parse_byte_count(std::string_view text);
/// Such as "1.5 MiB".
std::string format_byte_count(int64_t bytes);

}  // namespace braze::support
