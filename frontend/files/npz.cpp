#include "frontend/files/npz.hpp"

#include <fcntl.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "frontend/files/formats.hpp"
#include "frontend/files/json_scan.hpp"
#include "frontend/files/libzip.hpp"
#include "frontend/files/npy.hpp"

namespace braze::frontend {
namespace {

constexpr std::string_view member_ending = ".npy";
// With the keys in order, so starts the metadata of a tree.
constexpr std::string_view metadata_start = R"({"braze_)";
// The format has 16 bits for the length of a name or a comment.
constexpr size_t longest_text = UINT16_MAX;
// Deflate spends at least two bits on 258 bytes.
constexpr uint64_t highest_compression = 1032;
constexpr uint32_t compression_level = 6;  // zlib's default, and so NumPy's

using Zip = std::unique_ptr<zip_t, void (*)(zip_t*)>;

/// One file of the archive, read from its start.
class Member {
 public:
  Member(const InputFile& file, zip_t* archive, uint64_t index)
      : file_(file), opened_(zip_.zip_fopen_index(archive, index, 0), zip_.zip_fclose) {
    if (!opened_) file.refuse("a member cannot be read: {}", zip_.zip_strerror(archive));
  }

  void read(std::span<char> into) {
    while (!into.empty()) {
      const size_t count = read_some(into);
      if (count == 0) refuse("a member is shorter than it claims");
      into = into.subspan(count);
    }
  }

  std::string text(size_t count) {
    std::string bytes(count, 0);
    read(bytes);
    return bytes;
  }

  /// libzip compares the checksum once it meets the end.
  void require_end() {
    if (char more = 0; read_some({&more, 1}) > 0) refuse("a member is longer than it claims");
    file_.require_unchanged();
  }

 private:
  size_t read_some(std::span<char> into) {
    const int64_t count = zip_.zip_fread(opened_.get(), into.data(), std::min<size_t>(into.size(), INT32_MAX));
    if (count < 0) refuse(zip_.zip_file_strerror(opened_.get()));
    return count;
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    file_.require_unchanged();
    file_.refuse("the archive is damaged: {}", problem);
  }

  const Libzip& zip_ = Libzip::get();
  const InputFile& file_;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> opened_;
};

/// A tensor's position is the index of its member.
class Members final : public StoredTensor::Source {
 public:
  explicit Members(InputFile file) : file_(std::move(file)), archive_(nullptr, zip_.zip_discard) {
    int code = ZIP_ER_OPEN;
    const int own = fcntl(file_.descriptor(), F_DUPFD_CLOEXEC, 0);  // which libzip closes, unless it fails
    if (own >= 0) archive_.reset(zip_.zip_fdopen(own, 0, &code));
    if (archive_) return;
    if (own >= 0) close(own);
    zip_error_t error;
    zip_.zip_error_init_with_code(&error, code);
    const std::string cause = zip_.zip_error_strerror(&error);
    zip_.zip_error_fini(&error);
    file_.refuse("it is a zip archive, as `numpy.savez` and `torch.save` write, but truncated or damaged: {}", cause);
  }

  const InputFile& file() const override { return file_; }

  void read(const StoredTensor& tensor, std::span<char> into) const override {
    Member member(file_, archive_.get(), tensor.position);
    member.text(status(tensor.position).size - into.size());
    member.read(into);
    member.require_end();
  }

  uint64_t count() const { return zip_.zip_get_num_entries(archive_.get(), 0); }

  zip_stat_t status(uint64_t index) const {
    zip_stat_t found;
    if (zip_.zip_stat_index(archive_.get(), index, 0, &found) != 0)
      file_.refuse("{}", zip_.zip_strerror(archive_.get()));
    return found;
  }

  StoredTensor describe(const zip_stat_t& status) const {
    const bool is_deflated = status.comp_method == ZIP_CM_DEFLATE;
    if (!is_deflated && status.comp_method != ZIP_CM_STORE)
      file_.refuse("{} is compressed with another method than deflate", show_name(status.name));
    if (status.size / (is_deflated ? highest_compression : 1) > status.comp_size)
      file_.refuse("{} claims {} bytes, which its {} cannot hold", show_name(status.name), status.size,
                   status.comp_size);
    Member member(file_, archive_.get(), status.index);
    return read_npy_header(fmt::format("{}: {}", file_.path().string(), show_name(status.name)), status.size,
                           [&](size_t count) { return member.text(count); });
  }

  std::string_view comment() const {
    int length = 0;
    const char* text = zip_.zip_get_archive_comment(archive_.get(), &length, ZIP_FL_ENC_RAW);
    return {text, static_cast<size_t>(length)};
  }

 private:
  const Libzip& zip_ = Libzip::get();
  InputFile file_;
  Zip archive_;
};

/// Lets libzip write to a NewFile, which it sees as an archive that does not exist yet.
struct Output {
  std::FILE* stream;
  zip_error_t error{};

  zip_int64_t fail(int code, int cause) {
    error.zip_err = code;
    error.sys_err = cause;
    return -1;
  }

  zip_int64_t obey(zip_source_cmd_t command, void* data, zip_uint64_t length) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_STAT: return fail(ZIP_ER_READ, ENOENT);
      case ZIP_SOURCE_WRITE:
        return std::fwrite(data, 1, length, stream) == length ? static_cast<zip_int64_t>(length)
                                                              : fail(ZIP_ER_WRITE, errno);
      case ZIP_SOURCE_SEEK_WRITE: {
        const auto* to = static_cast<const zip_source_args_seek_t*>(data);
        return fseeko(stream, to->offset, to->whence) == 0 ? 0 : fail(ZIP_ER_WRITE, errno);
      }
      case ZIP_SOURCE_TELL_WRITE: return ftello(stream);
      case ZIP_SOURCE_ERROR: {
        const std::array codes{error.zip_err, error.sys_err};
        std::memcpy(data, codes.data(), sizeof(codes));
        return sizeof(codes);
      }
      default: return 0;
    }
  }

  Zip open() {
    const Libzip& zip = Libzip::get();
    auto callback = [](void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
      return static_cast<Output*>(self)->obey(command, data, length);
    };
    zip_source_t* source = zip.zip_source_function_create(callback, this, nullptr);
    zip_t* archive = source == nullptr ? nullptr : zip.zip_open_from_source(source, ZIP_CREATE, nullptr);
    if (archive != nullptr) return {archive, zip.zip_discard};
    zip.zip_source_free(source);
    reject("out of memory for a zip archive");
  }
};

std::string to_comment(const ArchiveContents& contents) {
  std::string comment;
  try {
    for (const auto& [name, tensor] : contents.tensors) {
      (void)nlohmann::json(name).dump();
      if (name.find('\0') != std::string::npos || name.size() + member_ending.size() > longest_text)
        reject("{} cannot be a name in a zip archive. Save the tree as safetensors.", show_name(name));
    }
    if (!contents.metadata.empty()) comment = nlohmann::json(contents.metadata).dump(-1, ' ', true);
  } catch (const nlohmann::json::exception& error) {
    reject("a name or a string of the tree is not UTF-8: {}", error.what());
  }
  if (comment.size() > longest_text) {
    reject("the plain values need {} bytes, and an .npz file has room for {}. Save the tree as safetensors.",
           comment.size(), longest_text);
  }
  return comment;
}

/// libzip would write no file at all.
void write_empty_archive(NewFile& file, const std::string& comment) {
  constexpr size_t zero_bytes = 16;  // the numbers of disks, the counts of members, and the directory's size and place
  const auto length = static_cast<uint16_t>(comment.size());
  file.write(std::string("PK\x05\x06").append(zero_bytes, 0));
  file.write({reinterpret_cast<const char*>(&length), sizeof(length)});
  file.write(comment);
}

}  // namespace

Archive open_npz(InputFile file) {
  refuse_pytorch_name(file);
  const auto members = std::make_shared<const Members>(std::move(file));
  const InputFile& input = members->file();
  Archive archive;
  uint64_t unclaimed = input.size();
  bool has_array = false;
  for (uint64_t index = 0; index < members->count(); ++index) {
    const zip_stat_t status = members->status(index);
    std::string_view name = status.name;
    if (name.ends_with("/data.pkl")) refuse_pytorch(input);
    if (name.ends_with('/')) continue;
    // Members that share their bytes could unpack to any size.
    if (status.comp_size > unclaimed) input.refuse("the archive is damaged: its members overlap or are truncated");
    unclaimed -= status.comp_size;

    StoredTensor tensor{.source = {}, .problem = "is not a .npy file"};
    if (name.ends_with(member_ending)) {
      name.remove_suffix(member_ending.size());
      tensor = members->describe(status);
      has_array = true;
    }
    tensor.source = members;
    tensor.position = index;
    if (!archive.tensors.emplace(name, std::move(tensor)).second) input.refuse("{} is there twice", show_name(name));
  }
  if (!archive.tensors.empty() && !has_array) input.refuse("it is a zip archive with no .npy file in it");
  if (members->comment().starts_with(metadata_start)) {
    scan_json(input, "the comment", members->comment(), 1,
              [&](JsonPath path, const JsonValue& value) { archive.metadata.add(path[0], value.text); });
  }
  return archive;
}

void write_npz(NewFile& file, const ArchiveContents& contents, bool compresses) {
  const std::string comment = to_comment(contents);
  if (contents.tensors.empty()) return write_empty_archive(file, comment);
  std::deque<std::pair<std::string, DenseBytes>> arrays;  // which libzip reads when it closes the archive
  const Libzip& zip = Libzip::get();
  Output output{file.stream()};
  Zip archive = output.open();
  auto require = [&](bool has_worked) {
    if (!has_worked) file.fail(zip.zip_strerror(archive.get()));
  };
  auto fragment = [](std::string_view bytes) {
    return zip_buffer_fragment_t{reinterpret_cast<zip_uint8_t*>(const_cast<char*>(bytes.data())), bytes.size()};
  };
  for (const auto& [name, tensor] : contents.tensors) {
    const auto& [header, elements] = arrays.emplace_back(make_npy_header(tensor, show_name(name)), tensor);
    const std::array fragments{fragment(header), fragment(elements.bytes)};
    zip_source_t* source = zip.zip_source_buffer_fragment(archive.get(), fragments.data(), fragments.size(), 0);
    require(source != nullptr);
    const std::string member = name + std::string(member_ending);
    const int64_t index = zip.zip_file_add(archive.get(), member.c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) zip.zip_source_free(source);
    require(index >= 0 && zip.zip_set_file_compression(archive.get(), index, compresses ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                                                       compression_level) == 0);
  }
  require(zip.zip_set_archive_comment(archive.get(), comment.data(), comment.size()) == 0);
  require(zip.zip_close(archive.get()) == 0);
  std::ignore = archive.release();  // closing has freed it
}

}  // namespace braze::frontend
