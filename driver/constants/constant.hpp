// Elements that never change: those of a tensor from `constant`, or ones that are derived from such alone.
//
// Weights are held once. While plans read a constant only through a packed copy, its own pages are given up. They are
// filled again from that copy, at the same address, when anything else first needs them.
#pragma once
#include <atomic>

#include "ir/graph/graph.hpp"
#include "support/fork.hpp"

namespace braze::driver {

class Constant;

/// Derived constants, which are let go when any of those that they stem from ends.
struct DerivedSet {
  std::vector<std::shared_ptr<const Constant>> values;
  std::atomic<bool> has_ended = false;
};

class Constant {
 public:
  /// Its maker fills it in. Equal keys mean equal elements, and with none it gets one of its own.
  Constant(Device device, int64_t bytes, std::string key = {}, std::shared_ptr<std::byte> memory = {});
  Constant(const Constant&) = delete;
  Constant& operator=(const Constant&) = delete;
  ~Constant();

  const std::string& key() const { return key_; }
  uint64_t id() const { return id_; }
  std::byte* address() const { return memory_.get(); }
  int64_t bytes() const { return bytes_; }

  /// Has the elements at their address from now on.
  void pin() const {
    if (!is_pinned_.load(std::memory_order_acquire)) pin_slowly();
  }

  /// To be held around the three below.
  static support::JobMutex& mutex();
  /// Has them there until the next `evict`.
  void restore() const;
  /// Gives up its pages, unless it is pinned. `inverse` computes their contents from `copy`.
  void evict(std::shared_ptr<const Constant> copy, std::shared_ptr<const ir::Graph> inverse) const;
  void end_with(const std::shared_ptr<DerivedSet>& set) const;

 private:
  void pin_slowly() const;

  Device device_;
  int64_t bytes_;
  uint64_t id_;
  std::string key_;
  std::shared_ptr<std::byte> memory_;

  mutable std::atomic<bool> is_pinned_ = false;
  mutable std::shared_ptr<const Constant> copy_;  // set while it is evicted
  mutable std::shared_ptr<const ir::Graph> inverse_;
  mutable std::vector<std::weak_ptr<DerivedSet>> dependents_;
};

}  // namespace braze::driver
