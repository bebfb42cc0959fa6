#include "cache/index.hpp"

#include <algorithm>
#include <atomic>
#include <ranges>

#include "driver/cache/eviction.hpp"
#include "ir/plan/plan.hpp"
#include "runtime/host/parallel.hpp"
#include "support/diagnostics.hpp"
#include "terminal.hpp"

namespace braze::tools {
namespace {

namespace fs = std::filesystem;
using Kind = CacheFile::Kind;

CacheFile find_by_prefix(const std::optional<CacheFolder>& folder, const fs::path& directory,
                         const std::string& prefix) {
  std::vector<CacheFile> found = folder ? folder->files() : std::vector<CacheFile>();
  std::erase_if(found, [&](const CacheFile& file) {
    return file.kind == Kind::partial || file.kind == Kind::plan || !file.id.starts_with(prefix);
  });
  if (found.size() == 1) return found.front();
  if (found.empty())
    support::fail("no entry in {} has an id that starts with \"{}\". `braze cache list` shows them.",
                  directory.string(), prefix);
  std::ranges::sort(found, {}, &CacheFile::id);
  support::fail("{} entries have an id that starts with \"{}\": {}", found.size(), prefix,
                support::join_some(found, [](const CacheFile& file) { return short_id(file.id); }));
}

template <class Record>
Record read_record(const CacheFolder& folder, const CacheFile& file, Record (*to_record)(driver::Entry)) {
  try {
    std::optional<driver::Entry> entry = folder.read(file);
    if (!entry) support::fail("it is no longer in the cache");
    return to_record(*std::move(entry));
  } catch (const Error& error) {
    support::fail("{}: {}", file.name(), error.what());
  }
}

}  // namespace

std::vector<CacheFile> own_files(const std::optional<CacheFolder>& folder) {
  if (!folder) return {};
  std::vector<CacheFile> files = folder->files();
  if (has_tally(*folder)) return files;
  std::erase_if(files, [&](const CacheFile& file) {
    try {
      return !folder->read_summary(file);
    } catch (const Error&) {
      return true;
    }
  });
  return files;
}

std::optional<CacheFolder> open_cache(const fs::path& directory) {
  if (directory.empty()) support::fail("there is no cache folder. Set BRAZE_CACHE_DIR or HOME, or pass --dir.");
  try {
    std::optional<CacheFolder> folder = CacheFolder::find(directory);
    if (folder && folder->distrust()) warn("programs do not use this cache, since " + folder->distrust().value_or(""));
    return folder;
  } catch (const Error& error) {
    support::fail("{}: {}", directory.string(), error.what());
  }
}

std::string short_id(std::string_view id) { return std::string(id.substr(0, 12)); }

std::vector<Damage> find_damage(const CacheFolder& folder, const std::vector<CacheFile>& files) {
  std::vector<Damage> found(files.size());
  runtime::parallel_each(files.size(), [&](size_t i) {
    const CacheFile& file = files[i];
    try {
      std::optional<driver::Entry> entry = file.kind == Kind::partial ? std::nullopt : folder.read(file);
      if (!entry) return;
      if (file.kind == Kind::kernel) to_kernel_record(*entry);
      if (file.kind == Kind::plan) to_plan(*entry);
      if (file.kind == Kind::function) to_function_record(*entry);
    } catch (const Error& error) {
      found[i] = {file, error.what()};
    }
  });
  std::erase_if(found, [](const Damage& each) { return each.problem.empty(); });
  std::ranges::sort(found, {}, [](const Damage& each) { return each.file.id; });
  return found;
}

CacheIndex::CacheIndex(const fs::path& directory) : folder(open_cache(directory)) {
  if (!folder) return;
  const CacheFolder& opened = *folder;
  const std::vector<CacheFile> files = opened.files();
  std::vector<std::optional<driver::KernelRecord>> read_kernels(files.size());
  std::vector<std::optional<driver::FunctionRecord>> read_functions(files.size());
  std::atomic<int64_t> unreadable = 0;
  runtime::parallel_each(files.size(), [&](size_t i) {
    try {
      std::optional<std::string> summary =
          files[i].kind == Kind::partial ? std::nullopt : opened.read_summary(files[i]);
      if (summary && files[i].kind == Kind::kernel) read_kernels[i] = driver::to_kernel_record({*summary});
      if (summary && files[i].kind == Kind::function) read_functions[i] = driver::to_function_record({*summary});
    } catch (const Error&) {
      ++unreadable;
    }
  });
  for (size_t i = 0; i < files.size(); ++i) {
    if (files[i].kind == Kind::plan) plans.push_back(files[i]);
    if (auto& record = read_kernels[i]) kernels[files[i].id] = {files[i], *std::move(record)};
    if (auto& record = read_functions[i]) functions.push_back({files[i], *std::move(record)});
  }
  if (unreadable > 0) warn(counted(unreadable, "entry") + " could not be read. `braze cache verify` says why.");
}

LoadedEntry::LoadedEntry(const fs::path& directory, const std::string& prefix) {
  const std::optional<CacheFolder> folder = open_cache(directory);
  file = find_by_prefix(folder, directory, prefix);
  if (file.kind == Kind::kernel) {
    kernel_names = {{file.id, {}}};
    kernels[file.id] = read_record(folder.value(), file, driver::to_kernel_record);
    return;
  }
  kernel_names = function.emplace(read_record(folder.value(), file, driver::to_function_record)).kernels;
  for (const auto& [id, operators] : kernel_names) {
    try {
      if (id.find('/') != std::string::npos) support::fail("{} is no kernel's id", id);
      kernels.emplace(id, read_record(folder.value(), {Kind::kernel, id}, driver::to_kernel_record));
    } catch (const Error& error) {
      warn(error.what());
    }
  }
}

}  // namespace braze::tools
