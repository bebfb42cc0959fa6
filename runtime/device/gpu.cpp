#include "runtime/device/gpu.hpp"

#include <algorithm>
#include <bit>

#include "support/diagnostics.hpp"
#include "support/log.hpp"

namespace braze::runtime::cuda {
namespace {

// Unloading waits for the whole device, so it is done for this many at once. They take a few megabytes.
constexpr size_t most_dropped_modules = 128;

void clear(void* report, Stream stream) {
  const Report none;
  driver().cuMemcpyHtoDAsync(report, &none, sizeof(none), stream);
}

}  // namespace

Stream& current_stream() {
  thread_local Stream stream = nullptr;  // NOLINT(*-avoid-non-const-global-variables)
  return stream;
}

int Gpu::count() {
  int devices = 0;
  driver().cuDeviceGetCount(&devices);
  return devices;
}

Gpu& Gpu::get(Device device) {
  struct Slot {
    std::once_flag once;
    std::unique_ptr<Gpu> gpu;
  };
  static auto* const slots = new std::vector<Slot>(count());
  if (device.index < 0 || device.index >= std::ssize(*slots))
    support::fail("there is no {}: CUDA finds {} devices", ir::to_string(device), slots->size());
  Slot& slot = (*slots)[device.index];
  std::call_once(slot.once, [&] { slot.gpu.reset(new Gpu(device.index)); });
  return *slot.gpu;
}

Gpu::Gpu(int index) : index_(index) {
  int device = 0;
  driver().cuDeviceGet(&device, index);
  auto attribute = [&](int which) {
    int value = 0;
    driver().cuDeviceGetAttribute(&value, which, device);
    return value;
  };
  capability_ = 10 * attribute(major_attribute) + attribute(minor_attribute);
  multiprocessors_ = attribute(multiprocessors_attribute);
  driver().cuDevicePrimaryCtxRetain(&context_, device);

  // A pool of its own, so that the host's keeps its settings. By default a pool is emptied at every synchronization.
  const Current current(*this);
  const PoolProperties properties{.device = index};
  driver().cuMemPoolCreate(&pool_, &properties);
  uint64_t kept_bytes = std::numeric_limits<uint64_t>::max();
  driver().cuMemPoolSetAttribute(pool_, release_threshold_attribute, &kept_bytes);
}

// NOLINTBEGIN(bugprone-exception-escape): the driver has been loaded, or there would be no Gpu
Gpu::Current::~Current() {
  CUctx_st* popped = nullptr;
  call_in_destructor(driver().cuCtxPopCurrent, &popped);
}

void Gpu::release(const std::function<void()>& action) const noexcept {
  if (const int status = driver().cuCtxPushCurrent.unchecked(context_); status != 0)
    return log_failure(driver().cuCtxPushCurrent.name, status);
  action();
  CUctx_st* popped = nullptr;
  call_in_destructor(driver().cuCtxPopCurrent, &popped);
}

void Gpu::drop_module(CUmod_st* module) const noexcept {
  const std::scoped_lock lock(unused_mutex_);
  dropped_modules_.push_back(module);
}
// NOLINTEND(bugprone-exception-escape)

CUmod_st* Gpu::load_module(const std::string& image) const {
  std::unique_lock lock(unused_mutex_);
  const bool has_too_many = dropped_modules_.size() >= most_dropped_modules;
  lock.unlock();
  if (has_too_many) wait_and_unload_modules();
  CUmod_st* module = nullptr;
  driver().cuModuleLoadData(&module, image.data());
  return module;
}

void Gpu::wait_and_unload_modules() const {
  const std::scoped_lock no_recording(recordings_);
  std::unique_lock lock(unused_mutex_);
  const std::vector<CUmod_st*> modules = std::exchange(dropped_modules_, {});
  lock.unlock();
  call_in_destructor(driver().cuCtxSynchronize);
  for (CUmod_st* module : modules) call_in_destructor(driver().cuModuleUnload, module);
}

void Gpu::drain_pool() {
  const Current current(*this);
  wait_and_unload_modules();  // which also finishes the frees that are still queued
  driver().cuMemPoolTrimTo(pool_, 0);
  std::unique_lock lock(unused_mutex_);
  const std::multimap<uint64_t, void*> blocks = std::exchange(unused_shareable_, {});
  lock.unlock();
  for (const auto& [size, block] : blocks) driver().cuMemFree(block);
}

void Gpu::take_memory(const char* name, int64_t bytes, const std::function<int()>& take) {
  const Current current(*this);
  int status = take();
  if (status == out_of_memory_status) {
    drain_pool();
    status = take();
  }
  if (status == out_of_memory_status) support::fail("cuda({}) is out of memory for {} more bytes", index_, bytes);
  if (status != 0) fail_call(name, status);
}

std::shared_ptr<std::byte> Gpu::allocate(int64_t bytes, Stream stream) {
  if (bytes == 0) return nullptr;
  const auto& entry = driver().cuMemAllocFromPoolAsync;
  void* address = nullptr;
  const auto take = [&] { return entry.unchecked(&address, bytes, pool_, stream); };
  take_memory(entry.name, bytes, std::cref(take));
  return {static_cast<std::byte*>(address), [this, stream](std::byte* block) {
            release([&] { call_in_destructor(driver().cuMemFreeAsync, block, stream); });
          }};
}

std::shared_ptr<std::byte> Gpu::allocate_shareable(int64_t bytes) {
  const uint64_t size = std::bit_ceil(static_cast<uint64_t>(aligned(bytes)));  // so that few sizes are kept
  std::unique_lock lock(unused_mutex_);
  const auto unused = unused_shareable_.extract(size);
  lock.unlock();
  void* address = unused ? unused.mapped() : nullptr;
  const auto& entry = driver().cuMemAlloc;
  if (!unused) take_memory(entry.name, bytes, [&] { return entry.unchecked(&address, size); });
  return {static_cast<std::byte*>(address), [this, size](std::byte* block) {
            const std::scoped_lock keeping(unused_mutex_);
            unused_shareable_.emplace(size, block);
          }};
}

Report* Gpu::failure_of(Stream stream) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<std::byte>& report = failures_[stream].report;
  if (!report) {
    std::shared_ptr<std::byte> made = allocate(sizeof(Report), stream);
    clear(made.get(), stream);
    report = std::move(made);
  }
  return reinterpret_cast<Report*>(report.get());
}

int64_t Gpu::number_of(const LinkedCheck& linked) {
  auto wording = [](const ir::Check& check) { return std::tuple(check.origin, check.message, check.size.has_value()); };
  const std::scoped_lock lock(mutex_);
  auto known = std::ranges::find_if(checks_, [&](const LinkedCheck& each) {
    return (each.site && linked.site ? *each.site == *linked.site : each.site == linked.site) &&
           wording(each.check) == wording(linked.check);
  });
  if (known == checks_.end()) known = checks_.insert(known, linked);
  return known - checks_.begin();
}

void Gpu::expect_failure(Stream stream) {
  const std::scoped_lock lock(mutex_);
  failures_[stream].is_possible = true;
}

bool Gpu::expects_failure(Stream stream) {
  const std::scoped_lock lock(mutex_);
  const auto found = failures_.find(stream);
  return found != failures_.end() && found->second.is_possible;
}

void Gpu::synchronize(Stream stream) {
  const Current current(*this);
  void* on_device = nullptr;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = failures_.find(stream);
        found != failures_.end() && std::exchange(found->second.is_possible, false))
      on_device = found->second.report.get();
  }
  Report report;
  if (on_device != nullptr) driver().cuMemcpyDtoHAsync(&report, on_device, sizeof(report), stream);
  driver().cuStreamSynchronize(stream);
  if (report.failed == 0) return;

  clear(on_device, stream);
  const std::scoped_lock lock(mutex_);
  LinkedCheck linked = checks_.at(report.check);
  if (linked.check.size) linked.check.size = report.size;
  linked.fail(report.offender, {}, false);
}

}  // namespace braze::runtime::cuda
