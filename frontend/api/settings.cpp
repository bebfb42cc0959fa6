#include "braze/settings.hpp"

#include "runtime/device/devices.hpp"
#include "runtime/host/parallel.hpp"
#include "runtime/host/settings.hpp"
#include "support/diagnostics.hpp"
#include "support/log.hpp"

namespace braze {

using runtime::Settings;

std::filesystem::path cache_dir() { return Settings::get().cache_dir(); }

void set_cache_dir(const std::filesystem::path& directory) { Settings::get().set_cache_dir(directory); }

void set_cache_max_size(int64_t bytes) {
  if (bytes < 0) support::fail("set_cache_max_size: the size cannot be negative, and is {}", bytes);
  Settings::get().cache_max_size = bytes;
}

int get_num_threads() { return runtime::thread_limit(); }

void set_num_threads(int count) {
  if (count < 1) support::fail("set_num_threads: the count must be at least 1, and is {}", count);
  Settings::get().threads = count;
}

void set_log_level(std::string_view level) { support::set_log_level(level); }

void set_interpret(bool enabled) { Settings::get().interpret = enabled; }

void set_check(bool enabled) { Settings::get().check = enabled; }

void set_detect_nan(bool enabled) { Settings::get().detects_nan = enabled; }

Context::Context(const ContextOptions& options)
    : outer_threads_(runtime::own_thread_limit()), outer_stream_(runtime::current_stream()) {
  if (options.threads && *options.threads < 1)
    support::fail("Context: threads must be at least 1, and is {}", *options.threads);
  runtime::own_thread_limit() = options.threads.value_or(outer_threads_);
  runtime::current_stream() = options.stream.value_or(outer_stream_);
}

Context::~Context() {
  runtime::own_thread_limit() = outer_threads_;
  runtime::current_stream() = outer_stream_;
}

void empty_cache(Device device) { runtime::drain_pool(device); }

Stats stats() { return Settings::get().totals.snapshot(); }

}  // namespace braze
