// Equal keys keep their order, and NaN is the largest.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>

#include "runtime/host/native_type.hpp"
#include "runtime/host/parallel.hpp"
#include "runtime/routines/routines.hpp"
#include "support/unaligned.hpp"

namespace braze::runtime {
namespace {

// Below this many keys for each of their bytes, clearing and summing the counters costs more than comparing.
constexpr size_t fewest_radix_keys_per_byte = 12;
// A heap beats a full sort while it holds less than this part of the row, since most keys then only meet its top.
constexpr size_t heap_share = 32;
// In the simple instructions that `threads_for` counts, which it takes to be shared by eight lanes.
constexpr int64_t work_per_key = 200;

/// An unsigned integer that orders as the element does.
template <class T>
auto to_key(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    constexpr Key sign = ~(~Key{0} >> 1);
    const auto bits = std::bit_cast<Key>(value + T{0});  // which makes both zeros one
    const Key flipped = -(bits / sign) | sign;           // with no branch, which signs would mispredict
    return std::isnan(value) ? ~Key{0} : bits ^ flipped;
  } else {
    using Key = std::make_unsigned_t<T>;
    return static_cast<Key>(static_cast<Key>(value) - static_cast<Key>(std::numeric_limits<T>::min()));
  }
}

template <class Key, class Position>
struct Item {
  Key key;
  Position position;

  bool operator<(const Item& other) const { return key != other.key ? key < other.key : position < other.position; }
};

/// From the lowest byte up. Returns whichever of the two holds the result.
template <class Item>
std::span<Item> radix_sort(std::span<Item> items, std::span<Item> spare) {
  constexpr size_t bytes = sizeof(Item::key);
  auto digit = [](const Item& item, size_t byte) { return static_cast<uint8_t>(item.key >> 8 * byte); };
  std::array<std::array<decltype(Item::position), 256>, bytes> starts{};
  for (const Item& item : items) {
    for (size_t byte = 0; byte < bytes; ++byte) ++starts[byte][digit(item, byte)];
  }
  for (size_t byte = 0; byte < bytes; ++byte) {
    auto& next = starts[byte];
    if (next[digit(items[0], byte)] == items.size()) continue;
    std::exclusive_scan(next.begin(), next.end(), next.begin(), decltype(Item::position){0});
    for (const Item& item : items) spare[next[digit(item, byte)]++] = item;
    std::swap(items, spare);
  }
  return items;
}

/// Sorts at least the first `kept` of the items that `item_at` makes, in `memory`, which has room for twice as many.
template <class Item, class ItemAt>
std::span<Item> sort_front(std::span<Item> memory, size_t kept, const ItemAt& item_at) {
  const size_t count = memory.size() / 2;
  const std::span<Item> items = memory.first(kept * heap_share < count ? kept : count);
  for (size_t i = 0; i < items.size(); ++i) items[i] = item_at(i);
  if (items.size() < count) std::make_heap(items.begin(), items.end());
  for (size_t i = items.size(); i < count; ++i) {
    const Item next = item_at(i);
    if (next.key >= items.front().key) continue;
    std::pop_heap(items.begin(), items.end());
    items.back() = next;
    std::push_heap(items.begin(), items.end());
  }
  if (items.size() == count && count >= fewest_radix_keys_per_byte * sizeof(Item::key))
    return radix_sort(items, memory.last(count));
  std::sort(items.begin(), items.end());
  return items;
}

/// For each thread.
int64_t bytes_for_a_row(const View& keys) {
  const bool is_narrow = itemsize(keys.dtype) <= 4 && std::in_range<uint32_t>(keys.sizes.back());
  return ir::checked_multiply(keys.sizes.back(),
                              2 * (is_narrow ? sizeof(Item<uint32_t, uint32_t>) : sizeof(Item<uint64_t, uint64_t>)));
}

template <class T, class Position>
void sort_rows(const Arguments& call, std::span<std::byte> workspace) {
  using Key = decltype(to_key(T()));
  using Entry = Item<Key, Position>;
  const View& keys = call.operands[0];
  const int64_t length = keys.sizes.back(), kept = call.results[0].sizes.back();
  const auto reversal = static_cast<Key>(call.attributes.descending ? -1 : 0);
  const auto threads = static_cast<int>(std::ssize(workspace) / bytes_for_a_row(keys));
  parallel_for(threads, keys.batch(1), [&](int thread, int64_t begin, int64_t end) {
    const std::span own(reinterpret_cast<Entry*>(workspace.data()) + 2 * length * thread, 2 * length);
    for (int64_t row = begin; row < end; ++row) {
      auto key_at = [&](int64_t i) { return support::load_element<T>(keys.data, row * length + i); };
      const std::span<Entry> sorted = sort_front(own, kept, [&](size_t i) {
        return Entry{static_cast<Key>(to_key(key_at(i)) ^ reversal), static_cast<Position>(i)};
      });
      std::ranges::transform(sorted.first(kept), static_cast<int64_t*>(call.results[0].data) + row * kept,
                             &Entry::position);
      if (auto* values = static_cast<T*>(call.results[1].data))
        std::ranges::transform(sorted.first(kept), values + row * kept, key_at, &Entry::position);
    }
  });
}

int64_t workspace_bytes(const Arguments& call) {
  const View& keys = call.operands[0];
  const int threads = threads_for(ir::checked_multiply(keys.batch(0), work_per_key), keys.batch(1));
  return call.results[0].batch(0) == 0 ? 0 : ir::checked_multiply(bytes_for_a_row(keys), threads);
}

void run(const Arguments& call, std::span<std::byte> workspace) {
  if (workspace.empty()) return;
  const bool is_short = std::in_range<uint32_t>(call.operands[0].sizes.back());
  with_native_type(call.operands[0].dtype,
                   [&]<class T>(T) { (is_short ? sort_rows<T, uint32_t> : sort_rows<T, uint64_t>)(call, workspace); });
}

}  // namespace

const CpuEntry sort_on_cpu{workspace_bytes, run};

}  // namespace braze::runtime
