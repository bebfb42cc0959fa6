#include "runtime/host/settings.hpp"

#include <mutex>
#include <shared_mutex>

#include "braze/error.hpp"
#include "support/byte_count.hpp"
#include "support/environment.hpp"
#include "support/log.hpp"

namespace braze::runtime {
namespace {

std::filesystem::path default_cache_dir() {
  if (const std::string_view chosen = support::environment("BRAZE_CACHE_DIR"); !chosen.empty()) return chosen;
  // The XDG specification has a relative path ignored.
  if (const std::filesystem::path base = support::environment("XDG_CACHE_HOME"); base.is_absolute())
    return base / "braze";
  if (const std::filesystem::path home = support::environment("HOME"); home.is_absolute())
    return home / ".cache" / "braze";
  return {};
}

int64_t default_cache_max_size() {
  constexpr int64_t usual = int64_t{2} << 30;  // some hundred thousand kernels
  const std::string_view chosen = support::environment("BRAZE_CACHE_MAX_SIZE");
  try {
    return chosen.empty() ? usual : support::parse_byte_count(chosen);
  } catch (const Error& error) {
    support::log_warning(std::string("BRAZE_CACHE_MAX_SIZE: ") + error.what());
    return usual;
  }
}

bool is_set(const char* flag) { return !support::environment(flag).empty() && support::environment(flag) != "0"; }

}  // namespace

Settings::Settings()
    : cache_max_size(default_cache_max_size()),
      interpret(is_set("BRAZE_INTERPRET")),
      check(is_set("BRAZE_CHECK")),
      detects_nan(is_set("BRAZE_DETECT_NAN")),
      checks_bounds(is_set("BRAZE_CHECK_BOUNDS")) {
  set_cache_dir(default_cache_dir());
}

Settings& Settings::get() {
  return support::forever([] { return Settings(); });
}

std::filesystem::path Settings::cache_dir() const {
  const std::shared_lock lock(mutex_);
  return cache_dir_;
}

// Made absolute now, so that the cache does not move with the working directory.
void Settings::set_cache_dir(const std::filesystem::path& directory) {
  std::error_code ignored;
  const std::scoped_lock lock(mutex_);
  cache_dir_ = directory.empty() ? directory : std::filesystem::absolute(directory, ignored);
}

}  // namespace braze::runtime
