#include "frontend/files/npy.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "braze/files.hpp"
#include "frontend/files/formats.hpp"
#include "frontend/tracing/trace.hpp"

namespace braze::frontend {
namespace {

constexpr size_t alignment = 64;
constexpr size_t version_bytes = 2;
constexpr size_t longest_header = 10'000;  // as in `numpy.load`

std::string code_of(DType dtype) {
  char kind = is_floating_point(dtype) ? 'f' : 'i';
  if (is_complex(dtype)) kind = 'c';
  if (dtype == boolean || dtype == u8) kind = dtype == u8 ? 'u' : 'b';
  return fmt::format("{}{}", kind, itemsize(dtype));
}

std::optional<Encoding> parse_encoding(std::string_view description) {
  const std::string_view code = description.substr(description.find_first_of("<>|=") == 0 ? 1 : 0);
  const auto* dtype = std::ranges::find(ir::all_dtypes, code, code_of);  // f16 comes before bf16
  const bool is_unsigned = code == "u2" || code == "u4" || code == "u8";
  if (dtype == ir::all_dtypes.end() && !is_unsigned) return std::nullopt;
  Encoding encoding = is_unsigned ? Encoding::of_unsigned(code[1] - '0') : Encoding{*dtype};
  encoding.is_big_endian = description.starts_with('>');
  return encoding;
}

class Header {
 public:
  Header(std::string_view subject, uint64_t size, const std::function<std::string(size_t)>& next) : subject_(subject) {
    auto take = [&](size_t count) {
      if (count > size - end_) refuse("the file is truncated within its header");
      end_ += count;
      return next(count);
    };
    if (size < npy_magic.size() || take(npy_magic.size()) != npy_magic) refuse("it is not a .npy file");
    const int version = take(version_bytes)[0];
    if (version < 1 || version > 3)
      refuse(fmt::format("it has version {} of the format, and Braze reads 1 to 3", version));
    const std::string length_bytes = take(version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
    uint32_t length = 0;
    std::memcpy(&length, length_bytes.data(), length_bytes.size());
    if (length > longest_header)
      refuse(fmt::format("the header is too large: it claims {} bytes, and may have {}", length, longest_header));
    text_ = take(length);
  }

  [[noreturn]] void refuse(std::string_view problem) const { reject("{}: {}", subject_, problem); }

  size_t end() const { return end_; }

  bool is_fortran() const {
    const std::string_view rest = field("fortran_order");
    if (!rest.starts_with("True") && !rest.starts_with("False")) refuse("the header has no valid fortran_order");
    return rest.starts_with("True");
  }

  /// Records have a list in its place.
  std::optional<std::string_view> description() const {
    const std::string_view rest = field("descr");
    if (!rest.starts_with('\'') && !rest.starts_with('"')) return std::nullopt;
    return rest.substr(1, rest.find(rest.front(), 1) - 1);
  }

  std::vector<int64_t> sizes() const {
    std::string_view rest = field("shape");
    std::vector<int64_t> sizes;
    for (bool is_valid = rest.starts_with('('); is_valid && sizes.size() <= ir::most_dims;) {
      rest = skip(rest.substr(sizes.empty() ? 1 : 0), "L, ");  // Python 2 wrote 3L
      if (rest.starts_with(')')) return sizes;
      const auto [stop, error] = std::from_chars(rest.data(), rest.data() + rest.size(), sizes.emplace_back());
      is_valid = error == std::errc();
      rest.remove_prefix(stop - rest.data());
    }
    refuse("the header has no valid shape");
  }

 private:
  static std::string_view skip(std::string_view text, std::string_view characters) {
    return text.substr(std::min(text.find_first_not_of(characters), text.size()));
  }

  /// The header from that field's value on.
  std::string_view field(std::string_view name) const {
    const size_t colon = text_.find(':', text_.find(name));
    if (colon == std::string::npos) refuse(fmt::format("the header has no `{}`", name));
    return skip(std::string_view(text_).substr(colon + 1), " ");
  }

  std::string_view subject_;
  std::string text_;
  size_t end_ = 0;
};

}  // namespace

StoredTensor read_npy_header(std::string_view subject, uint64_t size, const std::function<std::string(size_t)>& next) {
  const Header header(subject, size, next);
  const std::optional<std::string_view> description = header.description();
  if (!description) return {.source = {}, .problem = "holds records, and a tensor has one dtype"};
  const std::optional<Encoding> encoding = parse_encoding(*description);
  if (!encoding)
    return {.source = {}, .problem = fmt::format("has the dtype {}, which Braze lacks", show_name(*description))};

  const std::vector<int64_t> sizes = header.sizes();
  const std::optional<uint64_t> bytes = encoding->count_bytes(sizes);
  const uint64_t available = size - header.end();
  if (!bytes) header.refuse(fmt::format("the shape [{}] is not valid", support::join(sizes)));
  if (bytes != available) {
    header.refuse(fmt::format(
        "the file is {}: {}[{}] needs {} bytes, and it has {}", bytes > available ? "truncated" : "too long",
        encoding->is_unsigned ? *description : to_string(encoding->dtype), support::join(sizes), *bytes, available));
  }
  return {{}, header.end(), *encoding, sizes, header.is_fortran()};
}

std::string make_npy_header(const Tensor& x, std::string_view name) {
  if (x.dtype() == bf16) reject("{} is bf16, which NumPy lacks. Convert it to f32, or save it as safetensors.", name);
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   itemsize(x.dtype()) == 1 ? '|' : '<', code_of(x.dtype()),
                                   support::join(to_sizes(x.shape())), x.dim() == 1 ? "," : "");
  const size_t before = npy_magic.size() + version_bytes + sizeof(uint16_t);
  header.resize((before + header.size() + alignment) / alignment * alignment - before, ' ');
  header.back() = '\n';
  const auto length = static_cast<uint16_t>(header.size());
  return std::string(npy_magic).append({1, 0}).append(reinterpret_cast<const char*>(&length), sizeof(length)) + header;
}

void write_npy(NewFile& file, const Tensor& x, std::string_view name) {
  file.write(make_npy_header(x, name));
  file.write(DenseBytes(x).bytes);
}

}  // namespace braze::frontend

namespace braze {

using namespace frontend;

void save_npy(const std::filesystem::path& path, const Tensor& x) {
  const OperatorScope scope("save_npy");
  reject_in_trace();
  require_fitting_name(path, "an .npy file", {".npy"});
  NewFile file(path);
  write_npy(file, x, "the tensor");
  file.publish();
}

Tensor load_npy(const std::filesystem::path& path) {
  const OperatorScope scope("load_npy");
  reject_in_trace();
  InputFile file(path);
  if (file.text(0, npy_magic.size()) != npy_magic) refuse_known_formats(file);
  uint64_t at = 0;
  Archive archive;
  StoredTensor& stored = archive.tensors[""] = read_npy_header(
      path.string(), file.size(), [&](size_t count) { return file.text(std::exchange(at, at + count), count); });
  stored.source = open_elements(std::move(file));
  require_memory_for(path, archive);
  return stored.read("");
}

}  // namespace braze
