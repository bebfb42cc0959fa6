// For the optional components that hand a GPU's memory to other libraries.
#pragma once
#include "braze/tensor.hpp"

struct CUstream_st;

#pragma GCC visibility push(default)
namespace braze::detail {

/// A tensor that other processes and network cards can map, outside any trace. On a GPU it is in no stream's order, so
/// work on it must have finished when it is dropped.
Tensor empty_shareable(const Shape& shape, DType dtype, Device device);

/// Of the calling thread.
CUstream_st* current_stream();
/// A function of one of NVIDIA's libraries, which is looked for where the others are. Throws if it cannot be loaded.
void* find_nvidia_function(const std::string& file, const char* name);

}  // namespace braze::detail
#pragma GCC visibility pop
