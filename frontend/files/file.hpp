// Reading a file through a mapping, and replacing one atomically. Errors name the operator and the path.
#pragma once
#include <cstdio>
#include <filesystem>
#include <memory>

#include "braze/tensor.hpp"
#include "frontend/operator_scope.hpp"

namespace braze::frontend {

/// A private mapping: writes to it stay in this process.
class MappedFile {
 public:
  explicit MappedFile(std::filesystem::path path);

  std::string_view bytes() const { return {data_.get(), size_}; }
  /// A tensor at that offset, which keeps the mapping alive.
  Tensor tensor_at(size_t offset, const std::vector<int64_t>& sizes, DType dtype) const;
  /// What the file seems to be, if that is a common mistake; and else `otherwise`.
  std::string_view guess_kind(std::string_view otherwise) const;

  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    reject("{}: {}", path_.string(), fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  std::filesystem::path path_;
  std::shared_ptr<char> data_;
  size_t size_ = 0;
};

/// Is written beside its path, and takes that only when it is published.
class NewFile {
 public:
  explicit NewFile(const std::filesystem::path& path);
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile();

  void write(std::string_view bytes);
  /// In row-major order, from any device.
  void write_elements(const Tensor& x);
  void publish();

 private:
  void require(bool has_worked) const;

  std::filesystem::path path_, temporary_;
  std::FILE* file_ = nullptr;
  bool is_named_ = false;  // whether it is at `temporary_` already
};

/// The bytes of such a tensor, unless a size is negative or they overflow.
std::optional<uint64_t> count_bytes(const std::vector<int64_t>& sizes, DType dtype);
/// Files are read and written when the call runs, and a trace would do it only once.
void reject_in_trace();

}  // namespace braze::frontend
