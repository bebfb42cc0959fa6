#pragma once
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "support/cache_line.hpp"
#include "support/fork.hpp"

namespace braze::runtime {

/// A core prefetches up to the end of a page, and so takes lines from another core that is writing there.
inline constexpr int64_t private_distance = 4096;
inline constexpr size_t huge_page = size_t{2} << 20;

/// Keeps freed blocks for the next call, which would otherwise pay a page fault for every 4 KB of a large result.
/// It keeps no more than has lately been in use at one time, nor more than `most_kept`.
class MemoryPool {
 public:
  explicit MemoryPool(size_t most_kept) : most_kept_(most_kept) {}
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;
  ~MemoryPool() { trim(0); }

  static MemoryPool& shared();

  /// Throws a braze::Error if the system has no more.
  std::byte* allocate(size_t bytes);
  void release(std::byte* block, size_t bytes) noexcept;
  size_t kept_bytes() const;
  /// Hands what it keeps back to the system.
  void drain() noexcept;

 private:
  struct Kept {
    std::byte* block;
    size_t bytes;
  };

  std::byte* take_kept(size_t size);
  void count_in_use(size_t size);
  size_t limit() const;
  void trim(size_t limit) noexcept;

  const size_t most_kept_;
  mutable support::Mutex mutex_;
  size_t kept_bytes_ = 0, used_bytes_ = 0;
  size_t allocations_ = 0;
  size_t peak_ = 0, earlier_peak_ = 0;  // of the bytes in use, in this period and in the one before
  std::list<Kept> by_age_;              // oldest first
  std::multimap<size_t, std::list<Kept>::iterator> by_size_;
};

/// Throws a braze::Error unless the process could map this much more now. For a library that cannot recover if its own
/// allocation fails.
void require_headroom(size_t bytes, std::string_view purpose);
bool can_map(size_t bytes);

/// For what lives long: a block of the pool may be larger than was asked for, by up to a huge page.
std::shared_ptr<std::byte> allocate_unpooled(size_t bytes);
/// The same for several blocks, which lie side by side so that huge pages can serve them all. Each is freed by itself.
std::vector<std::shared_ptr<std::byte>> allocate_together(std::span<const size_t> sizes);
/// Hands the whole pages among these bytes back to the system. They stay mapped, and lose their contents.
void discard_pages(std::byte* first, size_t bytes);

/// Memory from the shared pool, not initialized.
class Allocation {
 public:
  Allocation() = default;
  explicit Allocation(int64_t bytes) : bytes_(bytes), data_(MemoryPool::shared().allocate(bytes_)) {}
  Allocation(Allocation&& other) noexcept : bytes_(other.bytes_), data_(std::exchange(other.data_, nullptr)) {}
  Allocation& operator=(Allocation&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    std::swap(data_, other.data_);
    return *this;
  }
  ~Allocation() {
    if (data_ != nullptr) MemoryPool::shared().release(data_, bytes_);
  }

  std::byte* data() const { return data_; }

 private:
  size_t bytes_ = 0;
  std::byte* data_ = nullptr;
};

/// Memory for the length of a call: on the stack if it is small, and else from the pool.
class Workspace {
 public:
  explicit Workspace(int64_t bytes = 0) { reserve(bytes); }

  /// The contents may be lost.
  void reserve(int64_t bytes) {
    if (bytes <= capacity_) return;
    block_ = {};
    block_ = Allocation(capacity_ = bytes);
  }

  std::byte* data() { return block_.data() != nullptr ? block_.data() : local_; }

 private:
  alignas(cache_line) std::byte local_[4096];  // NOLINT(*-avoid-c-arrays)
  int64_t capacity_ = sizeof local_;
  Allocation block_;
};

}  // namespace braze::runtime
