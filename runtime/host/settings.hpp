// The owner of the process's settings and counters. braze/settings.hpp is its public face.
#pragma once
#include <atomic>
#include <filesystem>

#include "braze/explanation.hpp"
#include "support/fork.hpp"

namespace braze::runtime {

struct Counters {
  std::atomic<int64_t> calls = 0, traces = 0, kernels_compiled = 0, kernels_loaded = 0;

  Stats snapshot() const { return {calls, traces, kernels_compiled, kernels_loaded}; }
};

class Settings {
 public:
  static Settings& get();

  std::filesystem::path cache_dir() const;
  void set_cache_dir(const std::filesystem::path& directory);

  std::atomic<int64_t> cache_max_size;
  std::atomic<int> threads = 0;  // 0 leaves it to OpenMP
  std::atomic<bool> interpret = false;
  std::atomic<bool> check = false;
  std::atomic<bool> detects_nan = false;
  std::atomic<bool> checks_bounds = false;  // in the kernels of new plans
  std::atomic<bool> allows_tf32 = false;
  std::atomic<bool> is_deterministic = false;
  Counters totals;
  std::atomic<bool> names_callers = true;  // in errors
  std::atomic<int64_t> failed_checks = 0;  // calls whose results `check` has found to differ

 private:
  Settings();

  mutable support::Mutex mutex_;
  std::filesystem::path cache_dir_;
};

}  // namespace braze::runtime
