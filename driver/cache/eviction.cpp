// Summing the sizes of a large cache takes a good part of a second, so its size is kept as the length of a tally file:
// a byte for each block. Appending is atomic, and needs no lock. The tally misses what is removed by hand, which only
// brings the next count forward.
#include "driver/cache/eviction.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>

#include "support/diagnostics.hpp"

namespace braze::driver {
namespace {

constexpr const char* tally_name = "braze.tally";
// Evicting frees a fifth of the limit, so that its cost is spread over many writes.
constexpr int64_t freed_share = 5;

int64_t blocks_in(const support::Descriptor& tally) {
  struct stat status{};
  support::require_success(fstat(tally.get(), &status) == 0);
  return status.st_size;
}

void recount(const CacheFolder& folder, const support::Descriptor& tally, int64_t most_bytes) {
  if (flock(tally.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return;  // another is at it
  const int64_t before = blocks_in(tally);
  const std::vector<CacheFile> files = folder.files();
  int64_t bytes = bytes_of(files);
  const int64_t kept = bytes > most_bytes ? most_bytes - most_bytes / freed_share : most_bytes;
  for (const CacheFile& file : choose_evicted(files, {.most_bytes = kept})) {
    folder.remove(file);
    bytes -= file.bytes;
  }
  const int64_t blocks = bytes / cache_block + std::max<int64_t>(blocks_in(tally) - before, 0);
  require_file_size_limit(blocks);
  support::require_success(ftruncate(tally.get(), blocks) == 0);
}

}  // namespace

bool has_tally(const CacheFolder& folder) { return static_cast<bool>(folder.open(tally_name, O_RDONLY)); }

int64_t bytes_of(const std::vector<CacheFile>& files) {
  int64_t bytes = 0;
  for (const CacheFile& file : files) bytes += file.bytes;
  return bytes;
}

std::vector<CacheFile> choose_evicted(std::vector<CacheFile> files, const Retention& wanted) {
  std::ranges::sort(files, {}, [](const CacheFile& file) { return std::pair(!file.is_abandoned(), file.last_use); });
  int64_t bytes = bytes_of(files);
  std::vector<CacheFile> evicted;
  for (CacheFile& file : files) {
    const bool is_unwanted =
        bytes > wanted.most_bytes.value_or(bytes) || file.last_use < wanted.used_since.value_or(file.last_use);
    if (file.kind == CacheFile::Kind::partial ? !file.is_abandoned() : !is_unwanted) continue;
    bytes -= file.bytes;
    evicted.push_back(std::move(file));
  }
  return evicted;
}

void account_for(const CacheFolder& folder, int64_t added_bytes, int64_t most_bytes) {
  const support::Descriptor tally = folder.open(tally_name, O_WRONLY | O_APPEND | O_CREAT);
  support::require_success(static_cast<bool>(tally));
  const int64_t before = blocks_in(tally);
  const std::string marks(std::max<int64_t>(added_bytes, 0) / cache_block, '\0');
  const int64_t after = before + std::ssize(marks);
  require_file_size_limit(after);
  support::require_success(write(tally.get(), marks.data(), marks.size()) >= 0);
  if (before == 0 || after > most_bytes / cache_block) recount(folder, tally, most_bytes);
}

}  // namespace braze::driver
