#pragma once
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "support/fork.hpp"

namespace braze::driver {

/// A cache's level in memory: it finds what something else still holds.
template <class T>
class InUse {
 public:
  static InUse& get() {
    return support::forever([] { return InUse(); });
  }

  std::shared_ptr<const T> find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = items_.find(key);
    return found == items_.end() ? nullptr : found->second.lock();
  }

  std::shared_ptr<const T> add(const std::string& key, std::unique_ptr<const T> made) {
    std::shared_ptr<const T> shared(made.release(), [this, key](const T* item) {
      const std::unique_ptr<const T> owner(item);  // it goes after the lock
      const std::scoped_lock lock(mutex_);
      if (const auto found = items_.find(key); found != items_.end() && found->second.expired()) items_.erase(found);
    });
    const std::scoped_lock lock(mutex_);
    items_[key] = shared;
    return shared;
  }

 private:
  support::Mutex mutex_;
  std::map<std::string, std::weak_ptr<const T>> items_;
};

}  // namespace braze::driver
