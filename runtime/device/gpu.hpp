// The owner of what Braze keeps for each GPU: its context, its memory pool, and the failed checks of its streams.
#pragma once
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "runtime/device/cuda_api.hpp"
#include "runtime/host/linked_check.hpp"

namespace braze::runtime::cuda {

/// What the kernels leave of a check. The host fills in the last two.
struct Report {
  int64_t failed = 0;
  int64_t offender = std::numeric_limits<int64_t>::min();
  int64_t check = 0;
  int64_t size = 0;
};

/// As CUDA aligns an allocation, and as cuBLAS wants its workspace.
inline int64_t aligned(int64_t bytes) {
  constexpr int64_t alignment = 256;
  return ir::checked_add(bytes, alignment - 1) / alignment * alignment;
}

/// What the calling thread's `Context` has set. Null is CUDA's default stream.
Stream& current_stream();

class Gpu {
 public:
  /// Never destroyed.
  static Gpu& get(Device device);
  static int count();

  /// Makes the device's primary context this thread's for a scope, and leaves the caller's own as it was.
  class Current {
   public:
    explicit Current(const Gpu& gpu) { driver().cuCtxPushCurrent(gpu.context_); }
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current();
  };

  /// Runs what a destructor has to do with this device, and logs what fails.
  void release(const std::function<void()>& action) const noexcept;

  /// CUDA refuses to wait for a whole context while a graph is recorded, so each holds the other off.
  std::shared_lock<std::shared_mutex> begin_recording() const { return std::shared_lock(recordings_); }

  /// The context must be current. Now and then it waits for the device, to unload the modules that have been dropped.
  CUmod_st* load_module(const std::string& image) const;
  /// Its kernels may still be queued, so it stays loaded for now. The driver is not called.
  void drop_module(CUmod_st* module) const noexcept;

  int index() const { return index_; }
  int multiprocessors() const { return multiprocessors_; }
  int capability() const { return capability_; }

  /// For use in the order of `stream`, in which it is freed too.
  std::shared_ptr<std::byte> allocate(int64_t bytes, Stream stream);
  /// Memory that other processes and network cards can map, as they cannot a pool's. It is in no stream's order, so
  /// work on it must have finished when it is let go.
  std::shared_ptr<std::byte> allocate_shareable(int64_t bytes);
  /// Waits for the device, and gives back all memory and modules that are not in use.
  void drain_pool();

  /// The stream's first failed check, in device memory.
  Report* failure_of(Stream stream);
  /// A number for the check's `Report`, from which its error can be made again.
  int64_t number_of(const LinkedCheck& linked);
  /// Work that can fail a check has been queued.
  void expect_failure(Stream stream);
  bool expects_failure(Stream stream);
  /// Waits for the stream, and throws for the first check that has failed on it.
  void synchronize(Stream stream);

 private:
  struct Failure {
    std::shared_ptr<std::byte> report;
    bool is_possible = false;
  };

  explicit Gpu(int index);

  void wait_and_unload_modules() const;
  /// If `take` finds the device full, it drains the pool and tries once more.
  void take_memory(const char* name, int64_t bytes, const std::function<int()>& take);

  int index_, capability_ = 0, multiprocessors_ = 0;
  CUctx_st* context_ = nullptr;
  CUmemPoolHandle_st* pool_ = nullptr;
  mutable std::shared_mutex recordings_;
  mutable std::mutex unused_mutex_;  // guards the next two
  mutable std::vector<CUmod_st*> dropped_modules_;
  std::multimap<uint64_t, void*> unused_shareable_;  // by size. Freeing one would wait for the device.
  std::mutex mutex_;
  std::map<Stream, Failure> failures_;
  std::vector<LinkedCheck> checks_;  // one for each wording of an error
};

}  // namespace braze::runtime::cuda
