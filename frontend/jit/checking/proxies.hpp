// The tensors that the user's C++ holds in a checked call. Each is only the number of a slot.
#pragma once
#include <deque>
#include "frontend/jit/recording/log.hpp"

namespace braze::frontend {

class Proxies;

/// Outside the door it poses as a tensor of a trace that has ended, which every use rejects.
struct Proxy : TensorImpl {
  Proxy(const Proxies* pool, size_t position);

  const Proxies* owner;
  size_t age;  // how many the call had made before it
  int slot = no_slot;
  bool is_closed = false;
  std::shared_ptr<TensorImpl> real;  // of a copy of a real tensor, which gets a slot only if it is used
};

/// What one call needs of memory. Each thread keeps one for its next call, so a call that hits allocates nothing. All
/// handles to its proxies share its count of owners, which so tells whether one has been left in an outside variable.
class Proxies {
 public:
  static std::shared_ptr<Proxies> acquire();
  /// It is kept unless a proxy is still held.
  static void release(std::shared_ptr<Proxies> pool);

  Proxy& make(int slot) {
    if (used_ == all_.size()) all_.push_back(std::make_unique<Proxy>(this, used_));
    Proxy& proxy = *all_[used_++];
    proxy.slot = slot;
    proxy.is_closed = false;
    return proxy;
  }
  size_t size() const { return used_; }

  /// For a call. No other in the process gets it.
  uint64_t next_id();

  /// The slot of a captured TensorImpl or of an argument's handle. It is `no_slot` until it is assigned.
  int& slot_of(const void* address);
  int find(const void* address) { return table_.empty() ? no_slot : entry_for(address).slot; }
  /// Those from `first` on were made in a body that has returned.
  void close(size_t first) {
    for (const auto& proxy : std::span(all_).subspan(first, used_ - first)) proxy->is_closed = true;
  }

  size_t body_start = 0;  // the age of the first proxy of the innermost loop or branch
  History history;
  std::deque<detail::LeafFunction> functions;  // more are added while one runs

 private:
  struct Entry {
    const void* address = nullptr;
    int slot = no_slot;
  };

  Entry& entry_for(const void* address);

  std::vector<std::unique_ptr<Proxy>> all_;
  size_t used_ = 0;
  std::vector<Entry> table_;     // with open addressing, since a map would allocate for each weight in each call
  std::vector<Entry*> entries_;  // those in use
  uint64_t next_id_ = 0;
};

/// Whether it is a proxy that the present body has made, and so can be copied, moved and assigned over like any value.
inline bool is_own_proxy(const TensorImpl& impl) {
  return impl.is_proxy && static_cast<const Proxy&>(impl).age >= static_cast<const Proxy&>(impl).owner->body_start;
}

}  // namespace braze::frontend
