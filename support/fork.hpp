// A fork copies one thread, and whatever the others were in the middle of. These make that safe for the child.
#pragma once
#include <atomic>
#include <cstdint>
#include <type_traits>

namespace braze::support {

/// A fork waits until no thread has one of these. They nest. None may be held around a user's code, which can wait
/// for the fork or be the one to call it.
class NoFork {
 public:
  NoFork() { enter(); }
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
  ~NoFork() { leave(); }

  /// Threads whose long sections overlap would hold a fork off for ever, so each first lets one pass that is waiting.
  /// The caller must hold no `NoFork` and no `Mutex`.
  static void give_way();

 private:
  friend class Mutex;
  static void enter();
  static void leave();
};

/// 0 in the process that loaded Braze, and one more in each child.
uint32_t fork_generation();
/// Whether this is the thread that a fork kept.
bool has_survived_fork();

/// A mutex for work that a fork may cut short: in a child, it is free whoever held it. It can be shared too.
class JobMutex {
 public:
  void lock();
  void unlock();
  void lock_shared();
  void unlock_shared();

 private:
  std::atomic<uint32_t> state_ = 0;  // the holders' generation, above their number
};

/// A mutex for data. A fork waits for its writer, so the child finds the data whole.
class Mutex : private JobMutex {
 public:
  void lock() {
    NoFork::enter();
    JobMutex::lock();
  }
  void unlock() {
    JobMutex::unlock();
    NoFork::leave();
  }
  using JobMutex::lock_shared;
  using JobMutex::unlock_shared;
};

/// An owner of the process's state, which the lambda makes on first use. No child inherits it half made, and it is
/// never destroyed, so that Braze works in a static destructor.
template <class Make>
auto& forever(const Make& make) {
  using Owner = std::invoke_result_t<Make>;
  static constinit std::atomic<Owner*> ready = nullptr;
  if (Owner* owner = ready.load(std::memory_order_acquire)) return *owner;
  const NoFork no_fork;
  static Owner* const made = new Owner(make());  // NOLINT(*-avoid-non-const-global-variables)
  ready.store(made, std::memory_order_release);
  return *made;
}

}  // namespace braze::support
