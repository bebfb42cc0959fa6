// Floats of any type in a device's memory, for the stand-ins of libraries.
#pragma once
#include <library_types.h>

#include "emulator/half.hpp"
#include "emulator/memory.hpp"

namespace emulator {

inline size_t size_of(cudaDataType type) { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }

inline double element(const std::byte* data, cudaDataType type, int64_t index) {
  switch (type) {
    case CUDA_R_64F: return reinterpret_cast<const double*>(data)[index];
    case CUDA_R_32F: return reinterpret_cast<const float*>(data)[index];
    case CUDA_R_16F: return from_half(reinterpret_cast<const uint16_t*>(data)[index]);
    default: return from_bfloat16(reinterpret_cast<const uint16_t*>(data)[index]);
  }
}

inline void set_element(std::byte* data, cudaDataType type, int64_t index, double value) {
  const auto single = static_cast<float>(value);
  switch (type) {
    case CUDA_R_64F: reinterpret_cast<double*>(data)[index] = value; break;
    case CUDA_R_32F: reinterpret_cast<float*>(data)[index] = single; break;
    default: reinterpret_cast<uint16_t*>(data)[index] = type == CUDA_R_16F ? to_half(single) : to_bfloat16(single);
  }
}

}  // namespace emulator
