#include "harness/gpu.hpp"

#include "runtime/device/gpu.hpp"
#include "support/environment.hpp"

namespace test {

namespace cuda = bz::runtime::cuda;

GpuStream::GpuStream() {
  const cuda::Gpu::Current current(cuda::Gpu::get(bz::cuda()));
  cuda::driver().cuStreamCreate(&stream_, cuda::non_blocking_stream);
}

GpuStream::~GpuStream() {
  cuda::Gpu::get(bz::cuda()).release([&] {
    call_in_destructor(cuda::driver().cuStreamSynchronize, stream_);
    call_in_destructor(cuda::driver().cuStreamDestroy, stream_);
  });
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs meanwhile
GpuTuningScope::GpuTuningScope(const std::string& settings) : before_(bz::support::environment("BRAZE_GPU_TUNING")) {
  setenv("BRAZE_GPU_TUNING", settings.c_str(), 1);
}

GpuTuningScope::~GpuTuningScope() { setenv("BRAZE_GPU_TUNING", before_.c_str(), 1); }
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace test
