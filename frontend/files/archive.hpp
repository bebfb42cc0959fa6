// Named tensors in a file, whatever its format. Opening one checks its headers, and reads no elements.
#pragma once
#include <deque>
#include <functional>
#include <map>

#include "frontend/files/file.hpp"
#include "ir/graph/primitive.hpp"

namespace braze::frontend {

/// How a file holds an element.
struct Encoding {
  DType dtype;  // that it is read as
  int64_t bytes = itemsize(dtype);
  bool is_unsigned = false;  // of 2 to 8 bytes, for which there is no dtype
  bool is_big_endian = false;

  /// In the narrowest dtype that holds every value, but for 8 bytes.
  static Encoding of_unsigned(int64_t bytes) { return {bytes == 2 ? i32 : i64, bytes, true}; }
  /// The bytes of such a tensor, unless a size is negative or they overflow.
  std::optional<uint64_t> count_bytes(const std::vector<int64_t>& sizes) const;
};

/// The error of one tensor, which leaves the others readable.
struct UnreadableTensor : Error {
  using Error::Error;
};

struct StoredTensor {
  /// Where the elements of an archive's tensors come from.
  class Source {
   public:
    virtual ~Source() = default;
    virtual const InputFile& file() const = 0;
    virtual void read(const StoredTensor& tensor, std::span<char> into) const = 0;
  };

  std::shared_ptr<const Source> source;
  uint64_t position = 0;  // within the source
  Encoding encoding{u8};
  std::vector<int64_t> sizes{};
  bool is_fortran = false;
  std::string problem{};  // why it cannot be read, to follow its name

  /// Throws an UnreadableTensor if it has a problem.
  void require_readable(std::string_view name) const;
  /// Into memory of its own, on the CPU.
  Tensor read(std::string_view name) const;
};

/// A source whose positions are offsets in the file.
std::shared_ptr<const StoredTensor::Source> open_elements(InputFile file);

/// Pairs of strings, packed, since a header may have millions.
class Metadata {
 public:
  void add(std::string_view key, std::string_view value);
  size_t size() const { return ends_.size() / 2; }
  std::pair<std::string_view, std::string_view> operator[](size_t index) const;
  /// It looks at each key.
  std::optional<std::string_view> find(std::string_view key) const;

 private:
  std::string text_;
  std::deque<size_t> ends_;
};

struct Archive {
  std::map<std::string, StoredTensor> tensors;
  Metadata metadata;
};

/// What is to be written.
struct ArchiveContents {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata{};
};

/// A safetensors or .npz file, the index of a sharded checkpoint, or a model's folder.
Archive open_archive(const std::filesystem::path& path);
/// An .npz file if the name says so, and else safetensors.
void write_archive(const std::filesystem::path& path, const ArchiveContents& contents, bool compresses = false);

/// The bytes of a tensor on any device, in row-major order.
struct DenseBytes {
  explicit DenseBytes(const Tensor& x);

  std::shared_ptr<const void> owner;
  std::string_view bytes;
};

/// Throws unless the machine has the memory for the tensors, where the kernel would let them fill it and then kill the
/// process. A small compressed file can hold that much.
void require_memory_for(const std::filesystem::path& path, const Archive& archive);
/// Floats never become integers: a file that asks for that is another model's.
inline bool is_convertible(DType from, DType to) { return ir::keeps_kind(from, to); }
/// Floats are rounded, and must stay finite. Any other value must stay as it is. Errors start with `subject`.
Tensor convert_stored(const Tensor& x, DType dtype, std::string_view subject);

}  // namespace braze::frontend
