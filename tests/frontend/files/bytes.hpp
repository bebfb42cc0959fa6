// Files made byte by byte, as other programs might write them.
#pragma once
#include <cstdint>
#include <string>

namespace test {

template <class... Numbers>
std::string bytes_of(Numbers... numbers) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
  return bytes;
}

inline std::string safetensors(std::string_view header, size_t zeros = 0) {
  return bytes_of(uint64_t{header.size()}).append(header).append(zeros, 0);
}

inline std::string npy(std::string_view header, size_t zeros = 0) {
  return ("\x93NUMPY\x01" + bytes_of('\0', static_cast<uint16_t>(header.size()))).append(header).append(zeros, 0);
}

}  // namespace test
