#include "runtime/cache_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>

#include "runtime/disk_cache.hpp"
#include "runtime/log.hpp"

namespace braze::runtime {
namespace {

namespace fs = std::filesystem;

// Far above any real entry. It keeps a stray file from being read into memory.
constexpr off_t largest_entry = off_t{1} << 30;

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }

 private:
  int number_;
};

/// A cache with one fault usually has many, so only the first is a warning.
void report(const fs::path& path, std::string_view problem) {
  static std::atomic<bool> has_warned = false;
  const std::string message = fmt::format("cache entry {}: {}. Results are not affected.", path.string(), problem);
  has_warned.exchange(true) ? log_debug(message) : log_warning(message);
}

std::string last_error() { return std::generic_category().message(errno); }

std::string header_for(const fs::path& path, std::string_view payload) {
  return fmt::format("braze cache {} {} {}\n", cache_format_version, path.filename().string(), digest(payload));
}

/// Repeats a read or a write until all `size` bytes have moved.
template <class Transfer>
bool transfer_all(size_t size, const Transfer& transfer) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = transfer(done);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    if (count > 0) done += count;
  }
  return true;
}

bool make_private_folders(const fs::path& folder) {
  auto make = [&] { return mkdir(folder.c_str(), S_IRWXU) == 0 || errno == EEXIST; };
  return make() ||
         (errno == ENOENT && folder.has_relative_path() && make_private_folders(folder.parent_path()) && make());
}

}  // namespace

std::optional<std::string> read_cache_file(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) return std::nullopt;
  // It holds code that will be run.
  if ((status.st_uid != geteuid() && status.st_uid != 0) || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    report(path, "another user could have written it, so it is ignored");
    return std::nullopt;
  }
  std::string text(S_ISREG(status.st_mode) && status.st_size <= largest_entry ? status.st_size : 0, '\0');
  if (transfer_all(text.size(), [&](size_t done) { return read(file.get(), &text[done], text.size() - done); })) {
    const size_t header_size = text.find('\n') + 1;
    std::string payload = text.substr(header_size);
    if (text.substr(0, header_size) == header_for(path, payload)) return payload;
  }
  report(path, "it is damaged, so it is ignored");
  return std::nullopt;
}

// No fsync: what a crash tears fails its checksum, and is made again.
void write_cache_file(const fs::path& path, std::string_view payload) {
  std::string temporary = path.string() + ".partial-XXXXXX";
  const Descriptor file(make_private_folders(path.parent_path()) ? mkostemp(temporary.data(), O_CLOEXEC) : -1);
  const std::string text = header_for(path, payload).append(payload);
  if (file.get() >= 0 &&
      transfer_all(text.size(), [&](size_t done) { return write(file.get(), &text[done], text.size() - done); }) &&
      rename(temporary.c_str(), path.c_str()) == 0) {
    return;
  }
  report(path, "it could not be written: " + last_error());
  if (file.get() >= 0) unlink(temporary.c_str());
}

}  // namespace braze::runtime
