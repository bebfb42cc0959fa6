#include "runtime/disk_cache.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/cache_file.hpp"

namespace braze::runtime {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelEntry, id, target, code, compile_seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FunctionRecord::Kernel, id, operators)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FunctionRecord, name, signature, cause, trace, kernels)

namespace {

namespace fs = std::filesystem;

/// One line. A name that is not UTF-8 gets replacement characters.
std::string to_line(const nlohmann::json& json) {
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

template <class Record>
std::optional<Record> from_line(std::string_view line) {
  try {
    return nlohmann::json::parse(line).get<Record>();
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

DiskCache::DiskCache(const fs::path& directory) {
  if (!directory.empty()) root_ = directory / fmt::format("v{}", cache_format_version);
}

fs::path DiskCache::kernel_path(const std::string& id) const { return root_ / "kernels" / (id + ".kernel"); }

std::optional<KernelEntry> DiskCache::load_kernel(const std::string& id) const {
  const std::optional<std::string> payload = root_.empty() ? std::nullopt : read_cache_file(kernel_path(id));
  if (!payload) return std::nullopt;
  const size_t line_size = payload->find('\n') + 1;
  std::optional<KernelEntry> entry = from_line<KernelEntry>(std::string_view(*payload).substr(0, line_size));
  if (entry) entry->object = payload->substr(line_size);
  return entry;
}

void DiskCache::store(const KernelEntry& kernel) const {
  if (!root_.empty()) write_cache_file(kernel_path(kernel.id), to_line(kernel) + kernel.object);
}

void DiskCache::store(const FunctionRecord& function) const {
  if (root_.empty()) return;
  // The cause depends on what was called before, so it is no part of the record's identity.
  const std::string id = digest(to_line({function.name, function.signature, function.trace}));
  const fs::path path = root_ / "functions" / (id + ".function");
  const std::string line = to_line(function);
  if (read_cache_file(path) != line) write_cache_file(path, line);
}

std::vector<fs::path> DiskCache::files_in(std::string_view folder, std::string_view extension) const {
  std::vector<fs::path> paths;
  if (root_.empty()) return paths;
  std::error_code error;
  for (fs::directory_iterator entry(root_ / folder, error); !error && entry != end(entry); entry.increment(error)) {
    if (entry->path().extension() == extension) paths.push_back(entry->path());
  }
  std::ranges::sort(paths);
  return paths;
}

std::vector<std::string> DiskCache::kernel_ids() const {
  std::vector<std::string> ids;
  for (const fs::path& path : files_in("kernels", ".kernel")) ids.push_back(path.stem());
  return ids;
}

std::vector<FunctionRecord> DiskCache::functions() const {
  std::vector<FunctionRecord> records;
  for (const fs::path& path : files_in("functions", ".function")) {
    const std::optional<std::string> line = read_cache_file(path);
    if (auto record = line ? from_line<FunctionRecord>(*line) : std::nullopt) records.push_back(std::move(*record));
  }
  return records;
}

}  // namespace braze::runtime
