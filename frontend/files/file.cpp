#include "frontend/files/file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <random>

#include "braze/detail/call.hpp"
#include "frontend/tracing/trace.hpp"
#include "ir/text/text.hpp"

namespace braze::frontend {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "The formats are read as they lie in memory.");

using support::Descriptor;
using support::last_error;

/// It does not block, which opening a pipe would.
Descriptor open_to_read(const fs::path& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

fs::path folder_of(const fs::path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

std::string link_to(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

}  // namespace

InputFile::InputFile(fs::path path) : path_(std::move(path)), descriptor_(open_to_read(path_)) {
  if (!descriptor_ || fstat(descriptor(), &status_) != 0) refuse("{}", last_error());
  if (!S_ISREG(status_.st_mode)) refuse("it is {}", S_ISDIR(status_.st_mode) ? "a folder" : "not a regular file");
  if (size() == 0) refuse("the file is empty");
}

void InputFile::read(uint64_t offset, std::span<char> into) const {
  while (!into.empty()) {
    const ssize_t count = pread(descriptor(), into.data(), into.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) refuse("{}", last_error());
    if (count == 0) break;
    offset += count;
    into = into.subspan(count);
  }
  require_unchanged();
  if (!into.empty()) refuse("the file is truncated");
}

std::string InputFile::text(uint64_t offset, uint64_t count) const {
  std::string bytes(std::min(count, size() - std::min(offset, size())), 0);
  read(offset, bytes);
  return bytes;
}

void InputFile::require_unchanged() const {
  auto version = [](const struct stat& of) { return std::tuple(of.st_size, of.st_mtim.tv_sec, of.st_mtim.tv_nsec); };
  struct stat now{};
  if (fstat(descriptor(), &now) != 0) refuse("{}", last_error());
  if (version(now) != version(status_)) refuse("the file has changed while it was being read");
}

NewFile::NewFile(const fs::path& path)
    : path_(behind_links(path)),
      temporary_(path_.parent_path() / fmt::format(".braze-{:x}-{:x}.tmp", getpid(), std::random_device()())) {
  std::error_code ignored;
  const fs::file_status older = fs::status(path_, ignored);
  if (path_.filename().empty() || (fs::exists(older) && !fs::is_regular_file(older)))
    reject("cannot write {}: it is not the path of a regular file", path.string());
  // A file with no name leaves nothing behind if the process is killed. Not every file system has those.
  constexpr mode_t usual_mode = 0666;
  int descriptor = open(folder_of(path_).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, usual_mode);
  is_named_ = descriptor < 0 || !fs::exists(link_to(descriptor), ignored);
  if (is_named_) {
    if (descriptor >= 0) close(descriptor);
    descriptor = open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, usual_mode);
  }
  require(descriptor >= 0 && (file_ = fdopen(descriptor, "wb")) != nullptr);
  if (fs::exists(older)) fchmod(descriptor, static_cast<mode_t>(older.permissions()));
}

NewFile::~NewFile() {
  if (file_ != nullptr) (void)std::fclose(file_);  // NOLINT(*-owning-memory)
  std::error_code ignored;
  fs::remove(temporary_, ignored);
}

void NewFile::fail(std::string_view cause) const { reject("cannot write {}: {}", path_.string(), cause); }

void NewFile::require(bool has_worked) const {
  if (!has_worked) fail(last_error());
}

void NewFile::write(std::string_view bytes) {
  require(bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size());
}

const fs::path& NewFile::stage() {
  if (file_ == nullptr) return temporary_;
  require(std::fflush(file_) == 0 && fsync(fileno(file_)) == 0);
  require(is_named_ ||
          linkat(AT_FDCWD, link_to(fileno(file_)).c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) == 0);
  require(std::fclose(std::exchange(file_, nullptr)) == 0);  // NOLINT(*-owning-memory)
  return temporary_;
}

// The contents reach the disk before the name does, so a crash leaves the old file or the new one.
void NewFile::publish() { rename_durably(stage(), path_); }

fs::path behind_links(fs::path path) {
  constexpr int most_links = 40;  // as in Linux
  std::error_code ignored;
  for (int followed = 0; followed < most_links && fs::is_symlink(path, ignored); ++followed)
    path = path.parent_path() / fs::read_symlink(path, ignored);
  return path;
}

void rename_durably(const fs::path& from, const fs::path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) reject("cannot write {}: {}", to.string(), last_error());
  const Descriptor folder = open_to_read(folder_of(to));
  if (folder) fsync(folder.get());
}

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::string show_name(std::string_view name) { return ir::quote_name(ir::abridge(name)); }

void reject_in_trace() {
  if (detail::is_tracing()) reject("files cannot be read or written while tracing. Call it outside the function.");
}

}  // namespace braze::frontend
