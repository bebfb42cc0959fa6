// Where plans note what they run, while a Profiler is active on this thread.
#pragma once
#include <chrono>
#include <map>
#include <span>

#include "braze/profiler.hpp"

namespace braze::ir {
struct Work;
}

namespace braze::runtime {

class Timeline {
 public:
  using Clock = std::chrono::steady_clock;

  /// It is this thread's current one until it ends, or a newer one begins.
  Timeline();
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline();

  /// Of this thread; usually null.
  static Timeline*& current();

  /// These name the kernels that run next. An operator outside `jit` shares its plans with others, so its name takes
  /// the place of theirs.
  void enter_function(std::string_view name) { function_ = name, operator_.clear(); }
  void enter_operator(std::string_view name) { operator_ = name, function_.clear(); }

  /// Notes a step that ends now.
  void add(Clock::time_point start, const ir::Work& work, std::span<const int64_t> symbols);

  struct Event {
    size_t kernel;
    double start, seconds;
    int64_t bytes, flops;
  };

  std::vector<Profiler::Kernel> kernels;  // in the order that they first ran
  std::vector<Event> events;

 private:
  Timeline* outer_;
  Clock::time_point origin_ = Clock::now();
  std::string function_, operator_;
  std::map<std::tuple<const void*, std::string, std::vector<std::string>>, size_t> numbers_;
};

}  // namespace braze::runtime
