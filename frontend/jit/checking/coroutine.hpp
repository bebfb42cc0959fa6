#pragma once
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace braze::frontend {

/// A function that can be suspended from any depth. It has a thread for its stack, and runs only while its owner waits.
class Coroutine {
 public:
  /// It starts with the first `resume`, must not throw, and must have returned when this is destroyed.
  explicit Coroutine(std::function<void()> body)
      : thread_(std::function([this, body = std::move(body)] {
          await(true);
          body();
          hand_over(false);
        })) {}

  /// For the owner.
  void resume() {
    hand_over(true);
    await(false);
  }
  /// For the body.
  void suspend() {
    hand_over(false);
    await(true);
  }

 private:
  void hand_over(bool to_body) {
    const std::scoped_lock lock(mutex_);
    is_running_ = to_body;
    turn_.notify_one();
  }
  void await(bool as_body) {
    std::unique_lock lock(mutex_);
    turn_.wait(lock, [&] { return is_running_ == as_body; });
  }

  std::mutex mutex_;
  std::condition_variable turn_;
  bool is_running_ = false;
  std::jthread thread_;
};

}  // namespace braze::frontend
