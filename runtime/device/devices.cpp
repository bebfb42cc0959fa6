#include "runtime/device/devices.hpp"

#include <cstring>

#include "runtime/device/gpu.hpp"
#include "runtime/host/memory_pool.hpp"
#include "support/diagnostics.hpp"
#include "support/log.hpp"

namespace braze::runtime {

using cuda::driver;
using cuda::Gpu;

std::shared_ptr<std::byte> allocate_on(Device device, int64_t bytes) {
  if (device != cpu) return Gpu::get(device).allocate(bytes, current_stream());
  // Such a tensor costs a tiny call less if it lies with its count of owners.
  struct alignas(std::max_align_t) Tiny {
    std::array<std::byte, 64> bytes;
  };
  if (std::cmp_less_equal(bytes, sizeof(Tiny))) {
    auto tiny = std::make_shared_for_overwrite<Tiny>();
    std::byte* data = tiny->bytes.data();
    return {std::move(tiny), data};
  }
  auto block = std::make_shared<const Allocation>(bytes);
  std::byte* data = block->data();
  return {std::move(block), data};
}

void drain_pool(Device device) { device == cpu ? MemoryPool::shared().drain() : Gpu::get(device).drain_pool(); }

void copy_bytes(void* destination, Device to, const void* source, Device from, int64_t bytes) {
  if (to == cpu && from == cpu) {
    if (bytes > 0) std::memcpy(destination, source, bytes);
  } else if (to != from && to != cpu && from != cpu) {
    // Through the host, since a stream belongs to one device, and pools are not mapped on others.
    const std::shared_ptr<std::byte> between = allocate_on(cpu, bytes);
    copy_bytes(between.get(), cpu, source, from, bytes);
    copy_bytes(destination, to, between.get(), cpu, bytes);
  } else {
    const Gpu::Current current(Gpu::get(to == cpu ? from : to));
    const auto& across = to == cpu ? driver().cuMemcpyDtoHAsync : driver().cuMemcpyHtoDAsync;
    if (bytes > 0) (to == from ? driver().cuMemcpyDtoDAsync : across)(destination, source, bytes, current_stream());
    if (to == cpu) synchronize(from);
    // A copy from pinned memory would still be reading it after the caller has gone on.
    if (from == cpu) driver().cuStreamSynchronize(current_stream());
  }
}

void synchronize(Device device) {
  if (device != cpu) Gpu::get(device).synchronize(current_stream());
}

bool has_open_checks(Device device) { return device != cpu && Gpu::get(device).expects_failure(current_stream()); }

void with_context_of(Device device, const std::function<void()>& action) {
  std::optional<Gpu::Current> current;
  if (device != cpu) current.emplace(Gpu::get(device));
  action();
}

void make_wait(Device device, CUstream_st* other) {
  if (device == cpu || other == current_stream()) return;
  const Gpu::Current current(Gpu::get(device));
  CUevent_st* event = nullptr;
  driver().cuEventCreate(&event, cuda::event_without_timing);
  const std::shared_ptr<CUevent_st> owner(event,
                                          [](CUevent_st* each) { call_in_destructor(driver().cuEventDestroy, each); });
  driver().cuEventRecord(event, current_stream());
  driver().cuStreamWaitEvent(other, event, 0);
}

CUstream_st*& current_stream() { return cuda::current_stream(); }

int count_gpus() {
  try {
    return Gpu::count();
  } catch (const Error& error) {
    support::log_info(error.what());
    return 0;
  }
}

void require_device(Device device) {
  if (device != cpu) Gpu::get(device);
}

std::pair<int64_t, int64_t> reach_of(const ir::Type& type, const std::vector<ir::Expr>& strides,
                                     std::span<const int64_t> symbols) {
  if (evaluate(type.elements(), symbols) == 0) return {0, 0};
  int64_t before = 0;
  int64_t bytes = itemsize(type.dtype);
  for (int d = 0; d < type.rank(); ++d) {
    const int64_t span = evaluate((type.shape[d] - 1) * strides[d], symbols) * itemsize(type.dtype);
    before += std::max<int64_t>(-span, 0);
    bytes += std::abs(span);
  }
  return {before, bytes};
}

}  // namespace braze::runtime
