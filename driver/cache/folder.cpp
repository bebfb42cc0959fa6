#include "driver/cache/folder.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <memory>

#include "support/diagnostics.hpp"

namespace braze::driver {
namespace {

namespace fs = std::filesystem;
using Status = struct stat;

// Far above any real entry. It keeps a stray file from being read into memory.
constexpr off_t largest_entry = off_t{1} << 30;
// Writing an entry takes milliseconds, unless its process is stopped.
constexpr std::chrono::hours longest_write{1};
constexpr std::array<std::string_view, 4> extensions{".kernel", ".plan", ".function", ".partial"};

Status status_of(const support::Descriptor& file) {
  Status status{};
  support::require_success(file && fstat(file.get(), &status) == 0);
  return status;
}

int64_t in_whole_blocks(int64_t bytes) { return (bytes + cache_block - 1) / cache_block * cache_block; }

bool is_foreign(const Status& status) { return status.st_uid != geteuid() && status.st_uid != 0; }
bool is_open_to_others(const Status& status) { return (status.st_mode & (S_IWGRP | S_IWOTH)) != 0; }

std::optional<std::string> distrust_of(const support::Descriptor& folder, const fs::path& path) {
  const Status status = status_of(folder);
  if (is_foreign(status))
    return fmt::format("{} belongs to another user. Set BRAZE_CACHE_DIR to a folder of your own", path.string());
  if (is_open_to_others(status))
    return fmt::format("other users can write to {}. Run `chmod go-w` on it, or set BRAZE_CACHE_DIR", path.string());
  return std::nullopt;
}

std::optional<CacheFile> parse_name(std::string_view name) {
  if (name.find_first_not_of("0123456789abcdef") != support::digest_length) return std::nullopt;
  const auto* extension = std::ranges::find(extensions, name.substr(support::digest_length));
  if (extension == extensions.end()) return std::nullopt;
  return CacheFile{static_cast<CacheFile::Kind>(extension - extensions.begin()),
                   std::string(name.substr(0, support::digest_length))};
}

/// Repeats a read or a write until all `size` bytes have moved, or the file ends. Returns how many did.
template <class Transfer>
size_t transfer(size_t size, const Transfer& some) {
  size_t done = 0;
  while (done < size) {
    const ssize_t count = some(done);
    if (count == 0) break;
    support::require_success(count > 0 || errno == EINTR);
    done += std::max<ssize_t>(count, 0);
  }
  return done;
}

std::string read_start(const support::Descriptor& file, size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(transfer(
      size, [&](size_t done) { return pread(file.get(), &bytes[done], size - done, static_cast<off_t>(done)); }));
  return bytes;
}

/// An entry holds code that will be run.
size_t size_if_trusted(const support::Descriptor& file) {
  const Status status = status_of(file);
  if (!S_ISREG(status.st_mode) || status.st_size > largest_entry) support::fail("it is no entry");
  if (is_foreign(status) || is_open_to_others(status)) support::fail("another user could have written it");
  return status.st_size;
}

bool make_private_folders(const fs::path& folder) {
  auto make = [&] { return mkdir(folder.c_str(), S_IRWXU) == 0 || errno == EEXIST; };
  return make() ||
         (errno == ENOENT && folder.has_relative_path() && make_private_folders(folder.parent_path()) && make());
}

}  // namespace

std::string CacheFile::name() const { return id + std::string(extensions[static_cast<size_t>(kind)]); }

bool CacheFile::is_abandoned() const { return kind == Kind::partial && Clock::now() - last_use > longest_write; }

CacheFolder::CacheFolder(const fs::path& directory, const support::Descriptor& outer, support::Descriptor own)
    : path_(path_in(directory)), folder_(std::move(own)), distrust_(distrust_of(outer, directory)) {
  if (!distrust_) distrust_ = distrust_of(folder_, path_);
}

fs::path CacheFolder::path_in(const fs::path& directory) {
  return directory / fmt::format("v{}", cache_format_version);
}

std::optional<CacheFolder> CacheFolder::find(const fs::path& directory) {
  constexpr int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
  const support::Descriptor outer(::open(directory.c_str(), flags));
  support::Descriptor own(outer ? openat(outer.get(), path_in({}).c_str(), flags | O_NOFOLLOW) : -1);
  if (!own && errno == ENOENT) return std::nullopt;
  if (!own && outer && errno == ENOTDIR)
    support::fail("its {} is a file or a link, and not a folder", path_in({}).string());
  support::require_success(static_cast<bool>(own));
  return CacheFolder(directory, outer, std::move(own));
}

CacheFolder CacheFolder::make(const fs::path& directory) {
  support::require_success(make_private_folders(path_in(directory)));
  std::optional<CacheFolder> made = find(directory);
  if (!made) support::fail("it was removed as soon as it was made");
  return *std::move(made);
}

support::Descriptor CacheFolder::open(const std::string& name, int flags) const {
  return support::Descriptor(
      openat(folder_.get(), name.c_str(), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, S_IRUSR | S_IWUSR));
}

std::vector<CacheFile> CacheFolder::files() const {
  const int own = openat(folder_.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(own < 0 ? nullptr : fdopendir(own), closedir);
  support::require_success(listing != nullptr);
  std::vector<CacheFile> found;
  while (const dirent* each = readdir(listing.get())) {  // NOLINT(concurrency-mt-unsafe): the stream is its own
    const char* name = static_cast<const char*>(each->d_name);
    std::optional<CacheFile> file = parse_name(name);
    Status status{};
    if (!file || fstatat(own, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(status.st_mode)) continue;
    file->bytes = in_whole_blocks(status.st_size);
    file->last_use = CacheFile::Clock::from_time_t(status.st_mtime) + std::chrono::nanoseconds(status.st_mtim.tv_nsec);
    found.push_back(*std::move(file));
  }
  return found;
}

std::optional<Entry> CacheFolder::read(const CacheFile& file) const {
  const std::string name = file.name();
  const support::Descriptor opened = open(name, O_RDONLY);
  if (!opened && errno == ENOENT) return std::nullopt;
  return decode_entry(name, read_start(opened, size_if_trusted(opened)));
}

std::optional<std::string> CacheFolder::read_summary(const CacheFile& file) const {
  const std::string name = file.name();
  const support::Descriptor opened = open(name, O_RDONLY);
  if (!opened && errno == ENOENT) return std::nullopt;
  const size_t size = size_if_trusted(opened);
  std::string start = read_start(opened, std::min<size_t>(size, cache_block));
  if (const size_t needed = length_to_summary(name, start, size); needed > start.size())
    start = read_start(opened, needed);
  return decode_summary(name, start, size);
}

// If this fails, the cache is read-only, and nothing will be evicted from it.
void CacheFolder::mark_used(const CacheFile& file) const {
  utimensat(folder_.get(), file.name().c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

// No fsync: what a crash tears fails its checksum, and is made again.
int64_t CacheFolder::publish(const CacheFile& file, const Entry& entry) const {
  const std::string name = file.name();
  const std::string bytes = encode_entry(name, entry);
  if (std::ssize(bytes) > largest_entry) support::fail("it is larger than {} bytes", largest_entry);
  require_file_size_limit(std::ssize(bytes));
  const auto now = CacheFile::Clock::now().time_since_epoch().count();
  const std::string partial =
      CacheFile{CacheFile::Kind::partial, support::digest(fmt::format("{} {} {}", name, gettid(), now))}.name();
  const support::Descriptor made = open(partial, O_WRONLY | O_CREAT | O_EXCL);
  support::require_success(static_cast<bool>(made));
  try {
    transfer(bytes.size(), [&](size_t done) { return write(made.get(), &bytes[done], bytes.size() - done); });
    Status older{};
    fstatat(folder_.get(), name.c_str(), &older, AT_SYMLINK_NOFOLLOW);
    // The partial file is gone if the cache was cleared meanwhile.
    support::require_success(renameat(folder_.get(), partial.c_str(), folder_.get(), name.c_str()) == 0 ||
                             errno == ENOENT);
    return in_whole_blocks(std::ssize(bytes)) - in_whole_blocks(older.st_size);
  } catch (...) {
    unlinkat(folder_.get(), partial.c_str(), 0);
    throw;
  }
}

void CacheFolder::remove(const CacheFile& file) const {
  support::require_success(unlinkat(folder_.get(), file.name().c_str(), 0) == 0 || errno == ENOENT);
}

void require_file_size_limit(int64_t bytes) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && std::cmp_greater(bytes, limit.rlim_cur))
    support::fail("the process may write no file above {} bytes", limit.rlim_cur);
}

}  // namespace braze::driver
