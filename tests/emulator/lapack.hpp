// LAPACK on the device's memory, for the stand-ins of cuSOLVER and cuBLAS.
#pragma once
#include <dlfcn.h>

#include "emulator/memory.hpp"

namespace emulator {

/// Numbers go by address, and after them the lengths of up to four flags.
inline void call_lapack(const std::string& name, auto... arguments) {
  static void* const library = dlopen("liblapack.so.3", RTLD_NOW | RTLD_LOCAL);
  void* function = library != nullptr ? dlsym(library, (name + "_").c_str()) : nullptr;
  require(function != nullptr, "the emulator needs liblapack.so.3");
  auto address = []<class T>(T& argument) -> const void* {
    if constexpr (std::is_pointer_v<T>) {
      return argument;
    } else {
      return &argument;
    }
  };
  [&](auto... all) { reinterpret_cast<void (*)(decltype(all)...)>(function)(all...); }(address(arguments)..., size_t{1},
                                                                                       size_t{1}, size_t{1}, size_t{1});
}

template <class T>
T* on_device(T* start, int64_t count) {
  require(std::bit_cast<uintptr_t>(start) % alignof(T) == 0, "an array is misaligned", CUDA_ERROR_MISALIGNED_ADDRESS);
  return reinterpret_cast<T*>(expose(std::bit_cast<uintptr_t>(start), count * sizeof(T), nullptr));
}

}  // namespace emulator
