#pragma once
#include <cstdlib>
#include <string_view>

namespace braze::support {

/// Empty if it is not set.
inline std::string_view environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): Braze never sets one
  return value == nullptr ? "" : value;
}

}  // namespace braze::support
