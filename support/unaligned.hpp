#pragma once
#include <cstdint>
#include <cstring>

namespace braze::support {

/// Elements of a caller's tensor, which may start at any address. Weights that are mapped from a file often do.
template <class T>
T load_element(const void* first, int64_t position) {
  T value;
  std::memcpy(&value, static_cast<const char*>(first) + position * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void store_element(void* first, int64_t position, T value) {
  std::memcpy(static_cast<char*>(first) + position * sizeof(T), &value, sizeof(T));
}

}  // namespace braze::support
