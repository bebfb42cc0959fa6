#include "runtime/host/memory_pool.hpp"

#include <bit>
#include <cstring>

#include "harness/tensors.hpp"

using bz::runtime::huge_page;
using bz::runtime::MemoryPool;

TEST_CASE("the pool hands a freed block out again", "[memory]") {
  MemoryPool pool(8 * huge_page);
  const size_t bytes = GENERATE(size_t{100'000}, 3 * huge_page - 5);
  std::byte* block = pool.allocate(bytes);
  std::memset(block, 1, bytes);
  CHECK(std::bit_cast<uintptr_t>(block) % (bytes > huge_page ? huge_page : 64) == 0);
  pool.release(block, bytes);
  CHECK(pool.kept_bytes() >= bytes);
  CHECK(pool.allocate(bytes - 1) == block);
  CHECK(pool.kept_bytes() == 0);
  pool.release(block, bytes - 1);
}

TEST_CASE("the pool keeps no more than its bound, and drops the oldest first", "[memory]") {
  MemoryPool pool(4 * huge_page);
  std::vector<std::byte*> blocks(6);
  for (std::byte*& block : blocks) block = pool.allocate(huge_page);
  for (std::byte* block : blocks) pool.release(block, huge_page);
  CHECK(pool.kept_bytes() == 4 * huge_page);
  pool.release(pool.allocate(5 * huge_page), 5 * huge_page);
  CHECK(pool.kept_bytes() == 4 * huge_page);
  for (size_t i = 6; i-- > 2;) CHECK(pool.allocate(huge_page) == blocks[i]);
  for (size_t i = 2; i < 6; ++i) pool.release(blocks[i], huge_page);
}

TEST_CASE("running out of memory is an error, and Braze works afterwards", "[memory]") {
  CHECK_ERROR(bz::empty({int64_t{1} << 58}), "out of memory");
  CHECK_ERROR(bz::zeros({int64_t{1} << 40, int64_t{1} << 40}), "zeros", "too large");
  CHECK_HOLDS(bz::ones({2}), {1, 1});
}

TEST_CASE("the pool keeps no more than has lately been in use", "[memory]") {
  MemoryPool pool(size_t{2} << 30);
  constexpr size_t step = 256 << 10;
  constexpr size_t largest = 600 * step;
  std::byte* grown = pool.allocate(step);
  for (size_t bytes = step; bytes < largest; bytes += step)
    pool.release(std::exchange(grown, pool.allocate(bytes + step)), bytes);
  pool.release(grown, largest);
  CHECK(pool.kept_bytes() >= largest);
  CHECK(pool.kept_bytes() <= 2 * (largest + largest / 8));

  for (int call = 0; call < 10'000; ++call) pool.release(pool.allocate(step), step);
  CHECK(pool.kept_bytes() <= size_t{64} << 20);
}

TEST_CASE("empty_cache hands the pool back", "[memory]") {
  (void)bz::empty({1 << 20});
  CHECK(MemoryPool::shared().kept_bytes() > 0);
  bz::empty_cache();
  CHECK(MemoryPool::shared().kept_bytes() == 0);
}
