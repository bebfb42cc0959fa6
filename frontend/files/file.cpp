#include "frontend/files/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <random>

#include "braze/ops/creation.hpp"
#include "frontend/devices.hpp"
#include "frontend/trace.hpp"
#include "runtime/descriptor.hpp"

namespace braze::frontend {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "Both formats are read as they lie in memory.");

using runtime::Descriptor;
using runtime::last_error;

/// It does not block, which opening a pipe would.
Descriptor open_to_read(const fs::path& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

fs::path folder_of(const fs::path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

std::string link_to(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

/// A link is followed, as a plain write would, even if its target is yet to be made.
fs::path behind_links(fs::path path) {
  constexpr int most_links = 40;  // as in Linux
  std::error_code ignored;
  for (int followed = 0; followed < most_links && fs::is_symlink(path, ignored); ++followed)
    path = path.parent_path() / fs::read_symlink(path, ignored);
  return path;
}

}  // namespace

MappedFile::MappedFile(fs::path path) : path_(std::move(path)) {
  const Descriptor file = open_to_read(path_);
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) refuse("{}", last_error());
  if (!S_ISREG(status.st_mode)) refuse("it is {}", S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  size_ = status.st_size;
  if (size_ == 0) refuse("the file is empty");
  void* address = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.get(), 0);
  if (address == MAP_FAILED) refuse("it cannot be mapped into memory: {}", last_error());
  data_ = {static_cast<char*>(address), [size = size_](char* mapped) { munmap(mapped, size); }};
}

Tensor MappedFile::tensor_at(size_t offset, const std::vector<int64_t>& sizes, DType dtype) const {
  return from_blob(static_cast<void*>(data_.get() + offset), sizes, dtype, {.owner = data_});
}

std::string_view MappedFile::guess_kind(std::string_view otherwise) const {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kinds{{
      {"PK\x03\x04", "a zip archive, as `torch.save` and `numpy.savez` write"},
      {"\x80\x02\x8a", "a pickle, as an old `torch.save` writes"},
      {"\x93NUMPY", "a .npy file, which `load_npy` reads"},
      {"\x1f\x8b\x08", "compressed with gzip"},
      {"GGUF", "a GGUF file"},
      {"version https://git-lfs", "a pointer of Git LFS, whose content has not been fetched"},
      {"<!", "a web page"},
  }};
  for (const auto& [start, kind] : kinds) {
    if (bytes().starts_with(start)) return kind;
  }
  return otherwise;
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

void NewFile::require(bool has_worked) const {
  if (!has_worked) reject("cannot write {}: {}", path_.string(), last_error());
}

void NewFile::write(std::string_view bytes) {
  require(bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size());
}

void NewFile::write_elements(const Tensor& x) {
  const std::shared_ptr<TensorImpl> dense = on_cpu(contiguous(x));
  write({reinterpret_cast<const char*>(dense->memory.data),
         static_cast<size_t>(dense->memory.elements() * itemsize(dense->dtype))});
}

// The contents reach the disk before the name does, so a crash leaves the old file or the new one.
void NewFile::publish() {
  require(std::fflush(file_) == 0 && fsync(fileno(file_)) == 0);
  require(is_named_ ||
          linkat(AT_FDCWD, link_to(fileno(file_)).c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) == 0);
  require(std::fclose(std::exchange(file_, nullptr)) == 0);  // NOLINT(*-owning-memory)
  require(std::rename(temporary_.c_str(), path_.c_str()) == 0);
  const Descriptor folder = open_to_read(folder_of(path_));
  if (folder) fsync(folder.get());
}

std::optional<uint64_t> count_bytes(const std::vector<int64_t>& sizes, DType dtype) {
  int64_t span = itemsize(dtype);  // as if no size were 0, since the strides must fit too
  for (const int64_t size : sizes) {
    if (size < 0 || __builtin_mul_overflow(span, std::max<int64_t>(size, 1), &span)) return std::nullopt;
  }
  return std::ranges::count(sizes, 0) > 0 ? 0 : span;
}

void reject_in_trace() {
  if (Trace::current() != nullptr)
    reject("files cannot be read or written while tracing. Call it outside the function.");
}

}  // namespace braze::frontend
