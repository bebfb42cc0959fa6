#include "driver/cache/disk_cache.hpp"

#include <algorithm>

#include "driver/cache/eviction.hpp"
#include "ir/plan/plan.hpp"
#include "runtime/host/settings.hpp"
#include "support/diagnostics.hpp"
#include "support/log.hpp"

namespace braze::driver {
namespace {

namespace fs = std::filesystem;
using Kind = CacheFile::Kind;

// A signature is reached from a few others. Past this many, the newest takes the last place.
constexpr size_t most_causes = 8;

void report(std::string_view problem) {
  static std::atomic<bool> has_warned = false;
  const std::string message = fmt::format("{}. Results are not affected. `braze doctor` says more.", problem);
  has_warned.exchange(true) ? support::log_debug(message) : support::log_warning(message);
}

void report_entry(const CacheFile& file, std::string_view outcome, std::string_view problem) {
  const fs::path path = CacheFolder::path_in(runtime::Settings::get().cache_dir()) / file.name();
  report(fmt::format("the cache entry {} {}: {}", path.string(), outcome, problem));
}

std::optional<CacheFolder> open_folder(bool for_writing) {
  const fs::path directory = runtime::Settings::get().cache_dir();
  if (directory.empty()) return std::nullopt;
  try {
    std::optional<CacheFolder> folder = CacheFolder::find(directory);
    if (!folder && for_writing) folder = CacheFolder::make(directory);
    if (!folder || !folder->distrust()) return folder;
    report("the cache is not used, since " + folder->distrust().value_or(""));
  } catch (const Error& error) {
    report(fmt::format("the cache in {} cannot be used: {}", directory.string(), error.what()));
  }
  return std::nullopt;
}

template <class Record>
std::optional<Record> load(const CacheFolder& folder, const CacheFile& file, Record (*to_record)(Entry)) {
  try {
    std::optional<Entry> entry = folder.read(file);
    if (!entry) return std::nullopt;
    folder.mark_used(file);
    return to_record(*std::move(entry));
  } catch (const Error& error) {
    report_entry(file, "is ignored", error.what());
    return std::nullopt;
  }
}

void store(const CacheFolder& folder, const CacheFile& file, const Entry& entry, bool is_missed) {
  try {
    account_for(folder, folder.publish(file, entry), runtime::Settings::get().cache_max_size);
  } catch (const Error& error) {
    if (is_missed) report_entry(file, "could not be written", error.what());
  }
}

void add_cause(std::vector<FunctionRecord::Cause>& causes, FunctionRecord::Cause cause) {
  const auto same = std::ranges::find(causes, cause.text, &FunctionRecord::Cause::text);
  if (same == causes.end()) {
    causes.resize(std::min(causes.size(), most_causes - 1));
    causes.push_back(std::move(cause));
    return;
  }
  same->traces += cause.traces;
  same->kernels_compiled += cause.kernels_compiled;
  same->seconds += cause.seconds;
}

}  // namespace

std::optional<ir::Plan> load_plan(const std::string& key) {
  const std::optional<CacheFolder> folder = open_folder(false);
  return folder ? load(*folder, {Kind::plan, key}, to_plan) : std::nullopt;
}

void store_plan(const std::string& key, const ir::Plan& plan) {
  const support::NoFork no_fork;  // a child would keep the lock of an eviction
  if (const std::optional<CacheFolder> folder = open_folder(true))
    store(*folder, {Kind::plan, key}, to_entry(plan), true);
}

std::optional<KernelRecord> load_kernel(const std::string& id) {
  const std::optional<CacheFolder> folder = open_folder(false);
  return folder ? load(*folder, {Kind::kernel, id}, to_kernel_record) : std::nullopt;
}

void store_kernel(const std::string& id, const KernelRecord& kernel) {
  if (const std::optional<CacheFolder> folder = open_folder(true))
    store(*folder, {Kind::kernel, id}, to_entry(kernel), true);
}

void report_bad_kernel(const std::string& id, std::string_view problem) {
  report_entry({Kind::kernel, id}, "is ignored", problem);
}

void store_function(FunctionRecord function) {
  const support::NoFork no_fork;  // a child would keep the lock of an eviction
  const std::optional<CacheFolder> folder = open_folder(true);
  if (!folder) return;
  const CacheFile file{Kind::function, function.id()};
  std::optional<FunctionRecord> known = load(*folder, file, to_function_record);
  if (known) {
    add_cause(known->causes, function.causes.at(0));
    function.causes = std::move(known->causes);
  }
  // A read-only cache that has everything is in order.
  store(*folder, file, to_entry(function), !known);
}

}  // namespace braze::driver
