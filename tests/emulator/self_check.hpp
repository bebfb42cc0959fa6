// Reaches the stand-ins as the product does, for the checks of the emulator itself.
#pragma once
#include <cuda.h>
#include <nvrtc.h>

#include <string>
#include <vector>

#include "emulator/controls.hpp"
#include "harness/catch.hpp"

namespace test {

template <class Function>
Function* driver_function(const char* name) {
  void* address = nullptr;
  cuGetProcAddress(name, &address, 12000, CU_GET_PROC_ADDRESS_DEFAULT, nullptr);
  return reinterpret_cast<Function*>(address);
}

#define CU(name) test::driver_function<decltype(name)>(#name)
#define OK(call) REQUIRE(static_cast<int>(call) == 0)

/// The cubin, or the PTX if there is none, or the log if there is neither.
inline std::string image_of(const std::string& source, const std::string& target = "sm_80") {
  const std::string option = "--gpu-architecture=" + target;
  const char* options = option.c_str();
  nvrtcProgram program = nullptr;
  OK(nvrtcCreateProgram(&program, source.c_str(), "check.cu", 0, nullptr, nullptr));
  const auto text = [&](auto get_size, auto get) {
    size_t size = 0;
    OK(get_size(program, &size));
    std::string result(size, '\0');
    OK(get(program, result.data()));
    return result;
  };
  const bool compiled = nvrtcCompileProgram(program, 1, &options) == NVRTC_SUCCESS;
  std::string image =
      compiled ? text(nvrtcGetCUBINSize, nvrtcGetCUBIN) : text(nvrtcGetProgramLogSize, nvrtcGetProgramLog);
  if (image.empty()) image = text(nvrtcGetPTXSize, nvrtcGetPTX);
  OK(nvrtcDestroyProgram(&program));
  return image;
}

/// The first device made current, with a pool and a stream.
struct Gpu {
  Gpu() {
    CUcontext context = nullptr;
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    OK(CU(cuInit)(0));
    OK(CU(cuDevicePrimaryCtxRetain)(&context, 0));
    OK(CU(cuCtxPushCurrent)(context));
    OK(CU(cuMemPoolCreate)(&pool, &properties));
    OK(CU(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING));
  }
  ~Gpu() {
    emulated_cuda_reset();
    CU(cuCtxPopCurrent)(nullptr);
  }

  CUdeviceptr allocate(size_t bytes) const {
    CUdeviceptr address = 0;
    OK(CU(cuMemAllocFromPoolAsync)(&address, bytes, pool, stream));
    return address;
  }

  template <class T = float>
  CUdeviceptr upload(const std::vector<T>& values) const {
    const CUdeviceptr address = allocate(values.size() * sizeof(T));
    OK(CU(cuMemcpyHtoDAsync)(address, values.data(), values.size() * sizeof(T), stream));
    return address;
  }

  template <class T = float>
  std::vector<T> download(CUdeviceptr address, size_t count) const {
    std::vector<T> values(count);
    OK(CU(cuMemcpyDtoHAsync)(values.data(), address, count * sizeof(T), stream));
    return values;
  }

  /// Launches the kernel that the source calls `k`.
  template <class... Arguments>
  CUresult launch(const std::string& source, unsigned blocks, unsigned threads, Arguments... arguments) const {
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    const std::string image = image_of(source);
    INFO(image);
    OK(CU(cuModuleLoadData)(&module, image.c_str()));
    OK(CU(cuModuleGetFunction)(&function, module, "k"));
    std::vector<void*> pointers{&arguments...};
    return CU(cuLaunchKernel)(function, blocks, 1, 1, threads, 1, 1, 0, stream, pointers.data(), nullptr);
  }

  CUresult finish() const { return CU(cuStreamSynchronize)(stream); }

  CUmemoryPool pool = nullptr;
  CUstream stream = nullptr;
};

}  // namespace test
