#include "braze/detail/shareable_memory.hpp"

#include "braze/ops/creation.hpp"
#include "runtime/device/gpu.hpp"
#include "support/nvidia_library.hpp"

namespace braze::detail {

Tensor empty_shareable(const Shape& shape, DType dtype, Device device) {
  if (device == cpu) return empty(shape, {dtype, device});
  int64_t bytes = itemsize(dtype);
  for (const Dim& size : shape) bytes = ir::checked_multiply(bytes, static_cast<int64_t>(size));
  const std::shared_ptr<std::byte> block = runtime::cuda::Gpu::get(device).allocate_shareable(bytes);
  return from_blob(static_cast<void*>(block.get()), shape, dtype, {.device = device, .owner = block});
}

CUstream_st* current_stream() { return runtime::cuda::current_stream(); }

void* find_nvidia_function(const std::string& file, const char* name) {
  void (*function)() = nullptr;
  support::NvidiaLibrary(file + " is needed", support::toolkit_paths({file})).find(name, function);
  return reinterpret_cast<void*>(function);
}

}  // namespace braze::detail
