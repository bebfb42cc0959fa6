// Outside `jit`, the way from a call to code that is loaded for it. The plans behind that are the driver's, whose one
// cache has them again for an entry that has been dropped here.
#pragma once
#include <algorithm>
#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "support/fork.hpp"

namespace braze::frontend {

/// There is one for each type of value. Past `most` entries, the one that was used longest ago goes.
template <class Value, size_t most>
class CallTable {
 public:
  using Key = std::span<const uint64_t>;

  static CallTable& get() {
    return support::forever([] { return CallTable(); });
  }

  /// What `look` makes of the key's value, or an empty result if it has none.
  template <class Look = std::identity>
  auto find(Key key, const Look& look = {}) const {
    const std::shared_lock lock(mutex_);
    const auto found = entries_.find(key);
    if (found == entries_.end()) return std::remove_cvref_t<std::invoke_result_t<Look, const Value&>>();
    if (found->second.last_use != additions_) found->second.last_use = additions_;
    return look(found->second.value);
  }

  /// Calls `change` on the key's value, which starts empty, and returns what that does.
  template <class Change>
  auto update(Key key, const Change& change) {
    typename Entries::node_type dropped;  // after the lock, since it may own a custom operator of the user's
    const std::scoped_lock lock(mutex_);
    if (entries_.size() == most && !entries_.contains(key))
      dropped = entries_.extract(
          std::ranges::min_element(entries_, {}, [](const auto& each) { return each.second.last_use.load(); }));
    Entry& entry = entries_[{key.begin(), key.end()}];
    entry.last_use = additions_++;
    return change(entry.value);
  }

 private:
  struct Entry {
    Value value{};
    mutable std::atomic<uint64_t> last_use = 0;  // in additions, so that a hit seldom writes
  };
  struct ByWords {
    using is_transparent = void;

    size_t operator()(Key words) const {
      return std::hash<std::string_view>()({reinterpret_cast<const char*>(words.data()), words.size_bytes()});
    }
    bool operator()(Key a, Key b) const { return std::ranges::equal(a, b); }
  };
  using Entries = std::unordered_map<std::vector<uint64_t>, Entry, ByWords, ByWords>;

  mutable support::Mutex mutex_;
  Entries entries_;
  uint64_t additions_ = 0;
};

}  // namespace braze::frontend
