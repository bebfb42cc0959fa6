#include "harness/gpu.hpp"

#include "runtime/device/gpu.hpp"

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

}  // namespace test
