// `cache verify`, `cache prune` and `cache clear`.
#include <algorithm>

#include "cache/index.hpp"
#include "commands.hpp"
#include "driver/cache/eviction.hpp"
#include "json.hpp"
#include "runtime/host/settings.hpp"
#include "support/byte_count.hpp"
#include "support/diagnostics.hpp"
#include "terminal.hpp"

namespace braze::tools {
namespace {

using support::format_byte_count;

void remove_all(const CacheFolder& folder, const std::vector<CacheFile>& files) {
  for (const CacheFile& file : files) {
    try {
      folder.remove(file);
    } catch (const Error& error) {
      support::fail("cannot remove {}: {}", (folder.path() / file.name()).string(), error.what());
    }
  }
}

void evict(const CacheOptions& cache, const driver::Retention& wanted, bool is_dry_run) {
  const std::optional<CacheFolder> folder = open_cache(cache.directory);
  const std::vector<CacheFile> files = own_files(folder);
  const std::vector<CacheFile> evicted = choose_evicted(files, wanted);
  if (folder && !is_dry_run) remove_all(*folder, evicted);
  const int64_t freed = bytes_of(evicted);

  if (cache.as_json) {
    Json json{{"dry_run", is_dry_run},
              {"freed_bytes", freed},
              {"kept_bytes", bytes_of(files) - freed},
              {"removed", Json::array()}};
    for (const CacheFile& file : evicted) json["removed"].push_back(file.name());
    return print_json(std::move(json));
  }
  if (is_dry_run && !evicted.empty()) {
    Table table{"FILE", ">SIZE", ">LAST USE"};
    for (const CacheFile& file : evicted)
      table.add({file.name(), format_byte_count(file.bytes), format_age(file.last_use)});
    table.print();
  }
  print_line(fmt::format("{} {} ({}), which leaves {} ({}).", is_dry_run ? "Would remove" : "Removed",
                         counted(std::ssize(evicted), "entry"), format_byte_count(freed), files.size() - evicted.size(),
                         format_byte_count(bytes_of(files) - freed)));
}

}  // namespace

bool verify_cache(const CacheOptions& cache, bool repairs) {
  const std::optional<CacheFolder> folder = open_cache(cache.directory);
  // All of another user's entries would count as damaged.
  if (folder && folder->distrust()) support::fail("a cache that is not trusted cannot be verified");
  std::vector<CacheFile> files = own_files(folder);
  const std::vector<Damage> damage = folder ? find_damage(*folder, files) : std::vector<Damage>();
  if (folder && repairs) {
    std::vector<CacheFile> unwanted = driver::choose_evicted(files, {});
    for (const Damage& each : damage) unwanted.push_back(each.file);
    remove_all(*folder, unwanted);
  }
  std::erase_if(files, [](const CacheFile& file) { return file.kind == CacheFile::Kind::partial; });

  if (cache.as_json) {
    Json json{{"entries", files.size()}, {"repaired", repairs}, {"damaged", Json::array()}};
    for (const auto& [file, problem] : damage) json["damaged"].push_back({{"file", file.name()}, {"problem", problem}});
    print_json(std::move(json));
  } else if (damage.empty()) {
    print_line(
        paint(Style::good, fmt::format("Checked {}, and none is damaged.", counted(std::ssize(files), "entry"))));
  } else {
    for (const auto& [file, problem] : damage) print_line(paint(Style::bad, file.name()) + ": " + printable(problem));
    print_line(fmt::format(
        "Checked {}, and found {} damaged. {}", counted(std::ssize(files), "entry"), damage.size(),
        repairs ? "Those are removed, and will be made again when they are needed." : "`--repair` removes those."));
  }
  return repairs || damage.empty();
}

void prune_cache(const CacheOptions& cache, const PruneOptions& options) {
  driver::Retention wanted{.most_bytes = options.max_size};
  if (options.older_than) {
    const CacheFile::Clock::time_point now = CacheFile::Clock::now();
    wanted.used_since =
        now - std::chrono::seconds(std::min<int64_t>(*options.older_than, CacheFile::Clock::to_time_t(now)));
  } else if (!options.max_size) {
    wanted.most_bytes = runtime::Settings::get().cache_max_size;
  }
  evict(cache, wanted, options.is_dry_run);
}

void clear_cache(const CacheOptions& cache) {
  evict(cache, {.used_since = CacheFile::Clock::time_point::max()}, false);
}

}  // namespace braze::tools
