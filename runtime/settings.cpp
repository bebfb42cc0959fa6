#include "runtime/settings.hpp"

#include <cstdlib>

namespace braze::runtime {
namespace {

std::filesystem::path default_cache_dir() {
  if (const std::string_view chosen = environment("BRAZE_CACHE_DIR"); !chosen.empty()) return chosen;
  // The XDG specification has a relative path ignored.
  if (const std::filesystem::path base = environment("XDG_CACHE_HOME"); base.is_absolute()) return base / "braze";
  if (const std::filesystem::path home = environment("HOME"); home.is_absolute()) return home / ".cache" / "braze";
  return {};
}

bool is_set(const char* flag) { return !environment(flag).empty() && environment(flag) != "0"; }

}  // namespace

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): Braze never sets one
  return value == nullptr ? "" : value;
}

Settings::Settings() : interpret(is_set("BRAZE_INTERPRET")), check(is_set("BRAZE_CHECK")) {
  set_cache_dir(default_cache_dir());
}

Settings& Settings::get() {
  static auto* const settings = new Settings;
  return *settings;
}

std::filesystem::path Settings::cache_dir() const {
  const std::scoped_lock lock(mutex_);
  return cache_dir_;
}

// Made absolute now, so that the cache does not move with the working directory.
void Settings::set_cache_dir(const std::filesystem::path& directory) {
  std::error_code ignored;
  const std::scoped_lock lock(mutex_);
  cache_dir_ = directory.empty() ? directory : std::filesystem::absolute(directory, ignored);
}

}  // namespace braze::runtime
