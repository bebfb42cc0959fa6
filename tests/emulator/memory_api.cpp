// Entry points for allocations, pools and copies.
#include <cstring>
#include <set>

#include "emulator/memory.hpp"
#include "emulator/stream.hpp"

namespace emulator {
namespace {

constexpr size_t memory_per_device = size_t{4} << 30;

struct Pool {
  Device* device;
  // By the stream that freed them and their size. The lowest goes first, so that addresses repeat whatever the order
  // of the frees.
  std::map<std::pair<uintptr_t, size_t>, std::set<CUdeviceptr>> freed{};
};

using Pools = Handles<CUmemoryPool, Pool>;

std::map<CUdeviceptr, Pool*>& owners() { return lasting<std::map<CUdeviceptr, Pool*>>(); }

void create_pool(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  require(properties != nullptr, "no properties");
  require(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED, "the allocation type must be pinned");
  require(properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE && properties->maxSize == 0 &&
              properties->handleTypes == CU_MEM_HANDLE_TYPE_NONE,
          "only plain device pools are emulated");
  require(properties->win32SecurityAttributes == nullptr, "security attributes are for Windows");
  for (const unsigned char byte : properties->reserved) require(byte == 0, "the reserved bytes must be 0");
  output(pool) = Pools::add(std::make_shared<Pool>(Pool{&device_at(properties->location.id)}));
}

void set_pool_attribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  Pools::at(pool);
  require(value != nullptr, "no value");
  switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
    case CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES:
    case CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC:
    case CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES: return;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH: return require(*static_cast<cuuint64_t*>(value) == 0, "it can only be reset");
    default: fail(CUDA_ERROR_INVALID_VALUE, "attribute ", attribute, " cannot be set");
  }
}

void trim_pool(CUmemoryPool pool, size_t /*kept_bytes*/) { Pools::at(pool)->freed.clear(); }

void allocate(CUdeviceptr* address, size_t bytes, CUmemoryPool pool_handle, CUstream stream_handle) {
  Pool& pool = *Pools::at(pool_handle);
  Stream& stream = stream_at(stream_handle);
  stream.device.check_health();
  forbid_capture(stream, "allocation nodes are not emulated", CUDA_ERROR_NOT_SUPPORTED);
  forbid_strict_captures();
  output(address) = 0;
  if (bytes == 0) return;
  require(bytes <= memory_per_device - pool.device->live_bytes, "the device is full", CUDA_ERROR_OUT_OF_MEMORY);

  std::set<CUdeviceptr>& freed = pool.freed[{stream.id, bytes}];
  Allocation& allocation = freed.empty() ? new_allocation(*pool.device, bytes) : *allocation_near(*freed.begin());
  submit(stream, {"allocation", [&allocation] { begin_life(allocation); }, true});
  freed.erase(allocation.start);
  allocation.owned = true;
  pool.device->live_bytes += bytes;
  owners()[allocation.start] = &pool;
  *address = allocation.start;
}

void release(CUdeviceptr address, CUstream handle) {
  Stream& stream = stream_at(handle);
  if (address == 0) return;
  require(owners().contains(address), "not the start of an allocation, or freed already");
  forbid_capture(stream, "a capture can free only what it allocated", CUDA_ERROR_INVALID_VALUE);
  forbid_strict_captures();

  Allocation& allocation = *allocation_near(address);
  const auto end = [&allocation, &device = stream.device] {
    require(allocation.live || device.fault != CUDA_SUCCESS, "it is not ordered after its allocation",
            CUDA_ERROR_ILLEGAL_ADDRESS);
    end_life(allocation);
  };
  submit(stream, {"free", end, true});
  allocation.owned = false;
  allocation.device->live_bytes -= allocation.bytes;
  owners().extract(address).mapped()->freed[{stream.id, allocation.bytes}].insert(address);
  stream.device.check_health();  // last, so that a fault leaks nothing into the tests that follow it
}

void check_device_range(CUdeviceptr address, size_t bytes) {
  const Allocation* allocation = allocation_near(address);
  require(allocation != nullptr && allocation->owned && allocation->holds(address, bytes),
          "the range is not inside an allocation");
}

void allocate_plain(CUdeviceptr* address, size_t bytes) {
  Device& device = current_device();
  device.check_health();
  forbid_strict_captures();
  require(bytes > 0, "no bytes");
  require(bytes <= memory_per_device - device.live_bytes, "the device is full", CUDA_ERROR_OUT_OF_MEMORY);
  Allocation& allocation = new_allocation(device, bytes);
  begin_life(allocation);
  allocation.owned = true;
  device.live_bytes += bytes;
  output(address) = allocation.start;
}

Allocation& plain_allocation_at(CUdeviceptr address) {
  check_device_range(address, 1);
  Allocation& allocation = *allocation_near(address);
  require(!owners().contains(allocation.start), "the memory is a pool's");
  return allocation;
}

void release_plain(CUdeviceptr address) {
  forbid_strict_captures();
  Allocation& allocation = plain_allocation_at(address);
  require(allocation.start == address, "not the start of an allocation");
  drain(current_device());
  end_life(allocation);
  allocation.owned = false;
  allocation.device->live_bytes -= allocation.bytes;
}

/// No process can open it. What counts is that a pool's memory has none.
void get_ipc_handle(CUipcMemHandle* handle, CUdeviceptr address) {
  current_device().check_health();
  plain_allocation_at(address);
  output(handle) = {};
}

void check_host_pointer(const void* pointer) {
  require(pointer != nullptr && allocation_near(std::bit_cast<uintptr_t>(pointer)) == nullptr, "not a host pointer");
}

Stream& stream_for_copy(CUstream handle) {
  current_device().check_health();
  return stream_at(handle);
}

void copy_to_device(CUdeviceptr to, const void* from, size_t bytes, CUstream handle) {
  Stream& stream = stream_for_copy(handle);
  if (bytes == 0) return;
  check_device_range(to, bytes);
  check_host_pointer(from);
  forbid_capture(stream, "a copy from pageable memory cannot be captured");
  submit(stream, {"copy to the device", [to, staged = std::string(static_cast<const char*>(from), bytes)] {
                    staged.copy(reinterpret_cast<char*>(expose(to, staged.size(), nullptr)), staged.size());
                  }});
}

void copy_to_host(void* to, CUdeviceptr from, size_t bytes, CUstream handle) {
  Stream& stream = stream_for_copy(handle);
  if (bytes == 0) return;
  check_device_range(from, bytes);
  check_host_pointer(to);
  forbid_capture(stream, "a copy to pageable memory cannot be captured");
  submit(stream, {"copy to the host", [=] { std::memcpy(to, expose(from, bytes, nullptr), bytes); }});
  synchronize(stream);
}

void copy_on_device(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream handle) {
  Stream& stream = stream_for_copy(handle);
  if (bytes == 0) return;
  check_device_range(to, bytes);
  check_device_range(from, bytes);
  require(to + bytes <= from || from + bytes <= to, "the ranges overlap");
  submit(stream, {"copy", [=] { std::memcpy(expose(to, bytes, nullptr), expose(from, bytes, nullptr), bytes); }});
}

}  // namespace

std::vector<EntryPoint> memory_entry_points() {
  return {
      ENTRY_POINT(cuMemPoolCreate, 11020, create_pool),
      ENTRY_POINT(cuMemPoolSetAttribute, 11020, set_pool_attribute),
      ENTRY_POINT(cuMemPoolTrimTo, 11020, trim_pool),
      ENTRY_POINT(cuMemAllocFromPoolAsync, 11020, allocate),
      ENTRY_POINT(cuMemFreeAsync, 11020, release),
      ENTRY_POINT(cuMemcpyHtoDAsync, 3020, copy_to_device),
      ENTRY_POINT(cuMemcpyDtoHAsync, 3020, copy_to_host),
      ENTRY_POINT(cuMemcpyDtoDAsync, 3020, copy_on_device),
      ENTRY_POINT(cuMemAlloc, 3020, allocate_plain),
      ENTRY_POINT(cuMemFree, 3020, release_plain),
      ENTRY_POINT(cuIpcGetMemHandle, 4010, get_ipc_handle),
  };
}

}  // namespace emulator
