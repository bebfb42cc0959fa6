// The part of cuda.h that Braze uses, so that it builds with no toolkit. A test holds the constants to the real header.
#pragma once
#include <array>
#include <cstdint>
#include <string_view>

struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct CUmemPoolHandle_st;
struct CUmod_st;
struct CUstream_st;

namespace braze::runtime::cuda {

using Stream = CUstream_st*;

inline constexpr int out_of_memory_status = 2;
inline constexpr int multiprocessors_attribute = 16, major_attribute = 75, minor_attribute = 76;
inline constexpr int release_threshold_attribute = 4;
inline constexpr unsigned non_blocking_stream = 1, event_without_timing = 2;
inline constexpr int thread_local_capture = 1;

struct PoolProperties {
  int allocation_type = 1;  // pinned
  int handle_types = 0;
  int location_type = 1;  // a device
  int device = 0;
  std::array<uint64_t, 9> unused{};
};

[[noreturn]] void fail_call(std::string_view name, int status);

/// A function of the driver. A call throws unless it succeeds.
template <class... Args>
struct Entry {
  const char* name;
  int (*unchecked)(Args...) = nullptr;

  void operator()(Args... args) const {
    if (const int status = unchecked(args...); status != 0) fail_call(name, status);
  }
};

// A device address is a 64-bit integer to the driver, and is passed as a pointer is.
// clang-format off
#define BRAZE_DRIVER_ENTRIES(X)                                                                                        \
  X(cuInit, unsigned)                                                                                                  \
  X(cuDriverGetVersion, int*)                                                                                          \
  X(cuDeviceGetName, char*, int, int)                                                                                  \
  X(cuDeviceGetCount, int*)                                                                                            \
  X(cuDeviceGet, int*, int)                                                                                            \
  X(cuDeviceGetAttribute, int*, int, int)                                                                              \
  X(cuDevicePrimaryCtxRetain, CUctx_st**, int)                                                                         \
  X(cuCtxPushCurrent, CUctx_st*)                                                                                       \
  X(cuCtxPopCurrent, CUctx_st**)                                                                                       \
  X(cuCtxSynchronize)                                                                                                  \
  X(cuMemAlloc, void**, size_t)                                                                                        \
  X(cuMemFree, void*)                                                                                                  \
  X(cuMemPoolCreate, CUmemPoolHandle_st**, const PoolProperties*)                                                      \
  X(cuMemPoolSetAttribute, CUmemPoolHandle_st*, int, void*)                                                            \
  X(cuMemPoolTrimTo, CUmemPoolHandle_st*, size_t)                                                                      \
  X(cuMemAllocFromPoolAsync, void**, size_t, CUmemPoolHandle_st*, Stream)                                              \
  X(cuMemFreeAsync, void*, Stream)                                                                                     \
  X(cuMemcpyHtoDAsync, void*, const void*, size_t, Stream)                                                             \
  X(cuMemcpyDtoHAsync, void*, const void*, size_t, Stream)                                                             \
  X(cuMemcpyDtoDAsync, void*, const void*, size_t, Stream)                                                             \
  X(cuStreamCreate, Stream*, unsigned)                                                                                 \
  X(cuStreamDestroy, Stream)                                                                                           \
  X(cuStreamSynchronize, Stream)                                                                                       \
  X(cuStreamWaitEvent, Stream, CUevent_st*, unsigned)                                                                  \
  X(cuStreamIsCapturing, Stream, int*)                                                                                 \
  X(cuStreamBeginCapture, Stream, int)                                                                                 \
  X(cuStreamEndCapture, Stream, CUgraph_st**)                                                                          \
  X(cuEventCreate, CUevent_st**, unsigned)                                                                             \
  X(cuEventRecord, CUevent_st*, Stream)                                                                                \
  X(cuEventElapsedTime, float*, CUevent_st*, CUevent_st*)                                                              \
  X(cuEventDestroy, CUevent_st*)                                                                                       \
  X(cuModuleLoadData, CUmod_st**, const void*)                                                                         \
  X(cuModuleUnload, CUmod_st*)                                                                                         \
  X(cuModuleGetFunction, CUfunc_st**, CUmod_st*, const char*)                                                          \
  X(cuLaunchKernel, CUfunc_st*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream, void**,  \
    void**)                                                                                                            \
  X(cuGraphInstantiateWithFlags, CUgraphExec_st**, CUgraph_st*, unsigned long long)                                    \
  X(cuGraphLaunch, CUgraphExec_st*, Stream)                                                                            \
  X(cuGraphDestroy, CUgraph_st*)                                                                                       \
  X(cuGraphExecDestroy, CUgraphExec_st*)
// clang-format on

struct Driver {
#define BRAZE_MEMBER(name, ...) Entry<__VA_ARGS__> name{#name};
  BRAZE_DRIVER_ENTRIES(BRAZE_MEMBER)
#undef BRAZE_MEMBER
};

/// Loads and initializes it on first use, or says why it cannot.
const Driver& driver();

/// For a destructor, which cannot throw: a failure is logged. At exit the driver may be gone before the last tensor.
void log_failure(std::string_view name, int status) noexcept;

template <class... Args>
void call_in_destructor(const Entry<Args...>& entry, std::type_identity_t<Args>... args) noexcept {
  if (const int status = entry.unchecked(args...); status != 0) log_failure(entry.name, status);
}

}  // namespace braze::runtime::cuda
