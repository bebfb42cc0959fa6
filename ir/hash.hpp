#pragma once
#include <cstddef>
#include <cstdint>

namespace braze::ir {

/// Folds `value` into a hash for in-memory tables. Keys that reach the disk use xxHash.
constexpr size_t mix(size_t seed, uint64_t value) {
  constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  const uint64_t product = (seed ^ value) * golden_ratio + 1;
  return product ^ (product >> 29);
}

}  // namespace braze::ir
