// Equal keys keep their order, and NaN is the largest.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "runtime/host/native_type.hpp"
#include "runtime/host/parallel.hpp"
#include "runtime/routines/routines.hpp"
#include "support/unaligned.hpp"

namespace braze::runtime {
namespace {

// Below this many keys for each of their bytes, clearing and summing the counters costs more than comparing.
constexpr size_t fewest_radix_keys_per_byte = 12;
// From here on, a pass that is saved outweighs eight times as many counters.
constexpr size_t fewest_keys_for_wide_digits = 16384;
// A heap beats a full sort while it holds less than this part of the row, since most keys then only meet its top.
constexpr size_t heap_share = 32;
// In the simple instructions that `threads_for` counts, which it takes to be shared by eight lanes.
constexpr int64_t work_per_key = 200;
// A thread's part of one row is at least this long, or starting and joining would outweigh it.
constexpr int64_t fewest_shared_keys = 8192;
// With this many, the buckets differ in length by about a tenth.
constexpr int64_t samples_per_thread = 128;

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

  /// With no branch to mispredict.
  bool operator<(const Item& other) const {
    using Both = std::conditional_t<sizeof(Item) <= 8, uint64_t, __uint128_t>;
    return (Both{key} << 8 * sizeof position | position) < (Both{other.key} << 8 * sizeof position | other.position);
  }
};

/// From the lowest digit up. Returns whichever of the two holds the result.
template <size_t bits, class Item>
std::span<Item> sort_by_digits(std::span<Item> items, std::span<Item> spare) {
  constexpr size_t digits = (8 * sizeof(Item::key) + bits - 1) / bits, base = size_t{1} << bits;
  auto digit = [](const Item& item, size_t place) { return static_cast<size_t>(item.key >> bits * place) % base; };
  std::vector<std::array<decltype(Item::position), base>> starts(digits);
  for (const Item item : items) {
#pragma GCC unroll 8
    for (size_t place = 0; place < digits; ++place) ++starts[place][digit(item, place)];
  }
  for (size_t place = 0; place < digits; ++place) {
    auto& next = starts[place];
    if (next[digit(items[0], place)] == items.size()) continue;
    std::exclusive_scan(next.begin(), next.end(), next.begin(), decltype(Item::position){0});
    for (const Item item : items) spare[next[digit(item, place)]++] = item;
    std::swap(items, spare);
  }
  return items;
}

template <class Item>
std::span<Item> radix_sort(std::span<Item> items, std::span<Item> spare) {
  const bool is_long = sizeof(Item::key) >= 4 && items.size() >= fewest_keys_for_wide_digits;
  return is_long ? sort_by_digits<11>(items, spare) : sort_by_digits<8>(items, spare);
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

/// How many threads share one row. They do if that keeps more of them busy than a row for each would.
int threads_in_a_row(const View& keys) {
  const int threads =
      threads_for(ir::checked_multiply(keys.sizes.back(), work_per_key), keys.sizes.back() / fewest_shared_keys);
  return keys.batch(1) < threads ? threads : 1;
}

template <class Body>
void for_each_share(int shares, int64_t count, const Body& body) {
  parallel_for(shares, shares, [&](int, int64_t begin, int64_t end) {
    for (int64_t share = begin; share < end; ++share)
      body(share, share_start(count, shares, share), share_start(count, shares, share + 1));
  });
}

/// Each thread finds the first `kept` of its part of the row, and one then picks among those.
template <class Item, class ItemAt>
std::span<Item> select_together(int threads, std::span<Item> memory, int64_t kept, const ItemAt& item_at) {
  std::vector<Item> best(threads * kept);
  for_each_share(threads, std::ssize(memory) / 2, [&](int64_t share, int64_t begin, int64_t end) {
    const auto own =
        sort_front(memory.subspan(2 * begin, 2 * (end - begin)), kept, [&](size_t i) { return item_at(begin + i); });
    std::ranges::copy(own.first(kept), best.begin() + share * kept);
  });
  return sort_front(memory.first(2 * best.size()), kept, [&](size_t i) { return best[i]; });
}

/// A sample sort. Each thread picks the items of its range from the whole row, which is quicker than handing them over
/// between caches. `emit` gets each range in order, and the number of items before it.
template <class Item, class ItemAt, class Emit>
void sort_together(int threads, std::span<Item> memory, int64_t kept, const ItemAt& item_at, const Emit& emit) {
  const int64_t count = std::ssize(memory) / 2;
  std::vector<Item> sample(threads * samples_per_thread);
  for (int64_t i = 0; i < std::ssize(sample); ++i) sample[i] = item_at(share_start(count, std::ssize(sample), i));
  std::sort(sample.begin(), sample.end());
  sample.front() = {};
  sample.push_back(
      {std::numeric_limits<decltype(Item::key)>::max(), std::numeric_limits<decltype(Item::position)>::max()});

  for_each_share(threads, std::ssize(sample) - 1, [&, item_at](int64_t, int64_t first, int64_t last) {
    const Item low = sample[first], high = sample[last];
    int64_t begin = 0, end = 0;
    for (int64_t i = 0; i < count; ++i) {
      const Item item = item_at(i);
      begin += item < low;
      end += item < high;
    }
    if (begin >= std::min(end, kept)) return;
    const std::span<Item> own = memory.subspan(2 * begin, 2 * (end - begin));
    for (int64_t i = 0, found = 0; i < count; ++i) {
      const Item item = own[found] = item_at(i);
      found += (item < high) - (item < low);
    }
    emit(begin, radix_sort(own.first(end - begin), own.last(end - begin)));
  });
}

template <class T, class Position>
void sort_rows(const Arguments& call, std::span<std::byte> workspace) {
  using Key = decltype(to_key(T()));
  using Entry = Item<Key, Position>;
  const View& keys = call.operands[0];
  const int64_t length = keys.sizes.back(), kept = call.results[0].sizes.back();
  const auto reversal = static_cast<Key>(call.attributes.descending ? -1 : 0);
  const int sharers = threads_in_a_row(keys);
  const auto threads = sharers > 1 ? 1 : static_cast<int>(std::ssize(workspace) / bytes_for_a_row(keys));
  parallel_for(threads, keys.batch(1), [&](int thread, int64_t begin, int64_t end) {
    const std::span own(reinterpret_cast<Entry*>(workspace.data()) + 2 * length * thread, 2 * length);
    for (int64_t row = begin; row < end; ++row) {
      auto key_at = [first = row * length, data = keys.data](int64_t i) {
        return support::load_element<T>(data, first + i);
      };
      auto item_at = [=](size_t i) {
        return Entry{static_cast<Key>(to_key(key_at(i)) ^ reversal), static_cast<Position>(i)};
      };
      auto emit = [&](int64_t first, std::span<Entry> sorted) {
        sorted = sorted.first(std::min(std::ssize(sorted), kept - first));
        std::ranges::transform(sorted, static_cast<int64_t*>(call.results[0].data) + row * kept + first,
                               &Entry::position);
        if (auto* values = static_cast<T*>(call.results[1].data))
          std::ranges::transform(sorted, values + row * kept + first, key_at, &Entry::position);
      };
      if (sharers == 1) {
        emit(0, sort_front(own, kept, item_at));
      } else if (std::cmp_less(kept * sharers * heap_share, length)) {
        emit(0, select_together(sharers, own, kept, item_at));
      } else {
        sort_together(sharers, own, kept, item_at, emit);
      }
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
