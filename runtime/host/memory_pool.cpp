#include "runtime/host/memory_pool.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>

#include "support/diagnostics.hpp"

namespace braze::runtime {
namespace {

// malloc is fastest when it need not align, and a block this small spans few cache lines either way.
constexpr size_t smallest_aligned = 1024;
// malloc reuses smaller blocks well, and hands larger ones back to the system.
constexpr size_t smallest_pooled = size_t{64} << 10;
// A block with pages of its own wastes at most a quarter of this.
constexpr size_t fewest_mapped_pages = 4;
// Eight size classes per doubling waste at most an eighth of a block.
constexpr size_t classes_per_doubling = 8;
// The shared pool keeps at most this part of the machine's memory, and at most this much.
constexpr size_t kept_share_of_memory = 8;
constexpr size_t most_kept_anywhere = size_t{2} << 30;
// It may keep this much however little is in use, so that small calls at many sizes all find their blocks.
constexpr size_t always_allowed = size_t{64} << 20;
// A peak of use is forgotten after one or two periods of this many allocations, which is several steps of most loops.
constexpr size_t period = 4096;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

size_t size_class(size_t bytes) {
  const size_t rounded = round_up(bytes, std::bit_floor(bytes) / classes_per_doubling);
  return rounded < huge_page ? rounded : round_up(rounded, huge_page);
}

std::byte* map_huge_pages(size_t bytes) {
  void* mapping = mmap(nullptr, bytes + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const auto address = std::bit_cast<uintptr_t>(mapping);
  const size_t lead = round_up(address, huge_page) - address;
  std::byte* block = static_cast<std::byte*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(block + bytes, huge_page - lead);
  madvise(block, bytes, MADV_HUGEPAGE);  // only advice: ordinary pages serve too
  return block;
}

std::byte* from_system(size_t bytes) {
  if (bytes >= huge_page) return map_huge_pages(bytes);
  return static_cast<std::byte*>(bytes < smallest_aligned
                                     ? std::malloc(std::max<size_t>(bytes, 1))
                                     : std::aligned_alloc(cache_line, round_up(bytes, cache_line)));
}

void to_system(std::byte* block, size_t bytes) {
  if (bytes >= huge_page) {
    munmap(block, bytes);
  } else {
    std::free(block);
  }
}

}  // namespace

std::shared_ptr<std::byte> allocate_unpooled(size_t bytes) {
  const size_t size =
      bytes < smallest_pooled ? std::max(bytes, smallest_aligned) : round_up(bytes, sysconf(_SC_PAGE_SIZE));
  std::byte* block = from_system(size);
  if (block == nullptr) support::fail("out of memory: could not allocate {} bytes", bytes);
  return {block, [size](std::byte* freed) { to_system(freed, size); }};
}

std::vector<std::shared_ptr<std::byte>> allocate_together(std::span<const size_t> sizes) {
  const size_t page = sysconf(_SC_PAGE_SIZE);
  auto mapped_bytes = [&](size_t bytes) { return bytes < fewest_mapped_pages * page ? 0 : round_up(bytes, page); };
  size_t total = 0;
  for (const size_t bytes : sizes) total += mapped_bytes(bytes);
  std::vector<std::shared_ptr<std::byte>> blocks(sizes.size());
  std::byte* next = total < huge_page ? nullptr : map_huge_pages(total);
  for (size_t i = 0; next != nullptr && i < sizes.size(); ++i) {
    if (const size_t size = mapped_bytes(sizes[i]); size > 0)
      blocks[i] = {std::exchange(next, next + size), [size](std::byte* freed) { munmap(freed, size); }};
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (!blocks[i] && sizes[i] > 0) blocks[i] = allocate_unpooled(sizes[i]);
  }
  return blocks;
}

void discard_pages(std::byte* first, size_t bytes) {
  const size_t page = sysconf(_SC_PAGE_SIZE);
  const auto address = std::bit_cast<uintptr_t>(first);
  const size_t lead = round_up(address, page) - address;
  if (bytes > lead) madvise(first + lead, (bytes - lead) / page * page, MADV_DONTNEED);  // locked pages just stay
}

// Protecting the middle splits the mapping, so this also fails near the system's limit on their number.
bool can_map(size_t bytes) {
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return false;
  const size_t page = sysconf(_SC_PAGE_SIZE);
  const bool can_split = mprotect(static_cast<std::byte*>(mapping) + page, page, PROT_READ) == 0 &&
                         mprotect(static_cast<std::byte*>(mapping) + 3 * page, page, PROT_READ) == 0;
  munmap(mapping, bytes);
  return can_split;
}

void require_headroom(size_t bytes, std::string_view purpose) {
  if (can_map(bytes)) return;
  MemoryPool::shared().drain();
  if (!can_map(bytes)) support::fail("out of memory: could not map the {} bytes that {} may need", bytes, purpose);
}

MemoryPool& MemoryPool::shared() {
  return support::forever([] {
    const size_t memory = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGE_SIZE);
    return MemoryPool(std::min(memory / kept_share_of_memory, most_kept_anywhere));
  });
}

std::byte* MemoryPool::take_kept(size_t size) {
  const std::scoped_lock lock(mutex_);
  auto [first, end] = by_size_.equal_range(size);
  if (first == end) return nullptr;
  const auto kept = by_size_.extract(--end).mapped();  // the newest of its size is the likeliest to be in cache
  std::byte* block = kept->block;
  by_age_.erase(kept);
  kept_bytes_ -= size;
  return block;
}

void MemoryPool::count_in_use(size_t size) {
  const std::scoped_lock lock(mutex_);
  if (++allocations_ % period == 0) earlier_peak_ = std::exchange(peak_, 0);
  used_bytes_ += size;
  peak_ = std::max(peak_, used_bytes_);
}

size_t MemoryPool::limit() const { return std::min(std::max({peak_, earlier_peak_, always_allowed}), most_kept_); }

std::byte* MemoryPool::allocate(size_t bytes) {
  const bool is_pooled = bytes >= smallest_pooled;
  const size_t size = is_pooled ? size_class(bytes) : bytes;
  std::byte* block = is_pooled ? take_kept(size) : nullptr;
  if (block == nullptr) block = from_system(size);
  if (block == nullptr) {
    drain();
    block = from_system(size);
  }
  if (block == nullptr) support::fail("out of memory: could not allocate {} bytes", bytes);
  if (is_pooled) count_in_use(size);
  return block;
}

void MemoryPool::release(std::byte* block, size_t bytes) noexcept {
  if (bytes < smallest_pooled) return to_system(block, bytes);
  const size_t size = size_class(bytes);
  const std::scoped_lock lock(mutex_);
  used_bytes_ -= size;
  if (size > limit()) return to_system(block, size);
  trim(limit() - size);
  try {
    std::list<Kept> entry{{block, size}};
    by_size_.emplace(size, entry.begin());
    by_age_.splice(by_age_.end(), entry);
    kept_bytes_ += size;
  } catch (const std::bad_alloc&) {
    to_system(block, size);
  }
}

size_t MemoryPool::kept_bytes() const {
  const std::scoped_lock lock(mutex_);
  return kept_bytes_;
}

void MemoryPool::drain() noexcept {
  const std::scoped_lock lock(mutex_);
  trim(0);
  malloc_trim(0);  // the smaller blocks went back to malloc
}

void MemoryPool::trim(size_t limit) noexcept {
  while (kept_bytes_ > limit) {
    const auto [block, bytes] = by_age_.front();
    by_size_.erase(by_size_.lower_bound(bytes));  // equal keys stand in the order they came
    by_age_.pop_front();
    kept_bytes_ -= bytes;
    to_system(block, bytes);
  }
}

}  // namespace braze::runtime
