#pragma once
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace braze::support {

/// Folds `value` into a hash for in-memory tables. Keys that reach the disk use `digest`.
constexpr size_t hash_combine(size_t seed, uint64_t value) {
  constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  const uint64_t product = (seed ^ value) * golden_ratio + 1;
  return product ^ (product >> 29);
}

template <class... More>
constexpr size_t hash_combine(size_t seed, uint64_t value, uint64_t next, More... more) {
  return hash_combine(hash_combine(seed, value), next, more...);
}

/// 128 bits of xxHash, in hexadecimal.
std::string digest(std::string_view bytes);
inline constexpr size_t digest_length = 32;

}  // namespace braze::support
