// Keeps the cache to its size, by removing what was used longest ago.
#pragma once
#include "driver/cache/folder.hpp"

namespace braze::driver {

struct Retention {
  std::optional<int64_t> most_bytes{};
  std::optional<CacheFile::Clock::time_point> used_since{};
};

/// True of every folder that Braze has written to.
bool has_tally(const CacheFolder& folder);

int64_t bytes_of(const std::vector<CacheFile>& files);

/// Those of the files that must go for the rest to be as wanted, oldest first. Abandoned ones always do.
std::vector<CacheFile> choose_evicted(std::vector<CacheFile> files, const Retention& wanted);

/// Notes that the folder has grown, and evicts if it is above `most_bytes`. Otherwise it looks at no entry.
void account_for(const CacheFolder& folder, int64_t added_bytes, int64_t most_bytes);

}  // namespace braze::driver
