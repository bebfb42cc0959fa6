// NumPy's format: a magic string, a version, the length of a header, a Python dictionary, and the elements.
#include <algorithm>
#include <charconv>
#include <cstring>

#include "braze/files.hpp"
#include "braze/ops.hpp"
#include "frontend/files/file.hpp"
#include "frontend/ops/views.hpp"
#include "ir/limits.hpp"
#include "ir/text.hpp"

namespace braze {

using namespace frontend;

namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t alignment = 64;

std::string code_of(DType dtype) {
  char kind = is_floating_point(dtype) ? 'f' : 'i';
  if (dtype == boolean || dtype == u8) kind = dtype == u8 ? 'u' : 'b';
  return fmt::format("{}{}", kind, itemsize(dtype));
}

class Header {
 public:
  explicit Header(const MappedFile& file) : file_(file) {
    const std::string_view bytes = file.bytes();
    if (!bytes.starts_with(magic)) file.refuse("it is {}", file.guess_kind("not a .npy file"));
    const int version = bytes.size() > magic.size() ? bytes[magic.size()] : 1;
    if (version < 1 || version > 3) file.refuse("it has version {} of the format, and Braze reads 1 to 3", version);
    const size_t length_at = magic.size() + 2;
    const size_t start = length_at + (version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
    uint32_t length = 0;
    if (bytes.size() >= start) std::memcpy(&length, &bytes[length_at], start - length_at);
    end_ = start + length;
    if (bytes.size() < end_) file.refuse("the file is truncated within its header");
    text_ = bytes.substr(start, length);
  }

  size_t end() const { return end_; }
  bool is_fortran() const { return field("fortran_order").starts_with("True"); }

  std::string_view description() const {
    const std::string_view rest = field("descr");
    if (!rest.starts_with('\'') && !rest.starts_with('"')) file_.refuse("it holds records, and a tensor has one dtype");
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
    file_.refuse("the header has no valid shape");
  }

 private:
  static std::string_view skip(std::string_view text, std::string_view characters) {
    return text.substr(std::min(text.find_first_not_of(characters), text.size()));
  }

  /// The header from that field's value on.
  std::string_view field(std::string_view name) const {
    const size_t colon = text_.find(':', text_.find(name));
    if (colon == std::string_view::npos) file_.refuse("the header has no `{}`", name);
    return skip(text_.substr(colon + 1), " ");
  }

  const MappedFile& file_;
  std::string_view text_;
  size_t end_ = 0;
};

}  // namespace

void save_npy(const std::filesystem::path& path, const Tensor& x) {
  const OperatorScope scope("save_npy");
  reject_in_trace();
  if (x.dtype() == bf16) reject("NumPy has no bf16. Save x.to(f32), or use `save`.");
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   itemsize(x.dtype()) == 1 ? '|' : '<', code_of(x.dtype()),
                                   ir::join(to_sizes(x.shape())), x.dim() == 1 ? "," : "");
  const size_t before = magic.size() + 2 + sizeof(uint16_t);
  header.resize((before + header.size() + alignment) / alignment * alignment - before, ' ');
  header.back() = '\n';
  const auto length = static_cast<uint16_t>(header.size());

  NewFile file(path);
  file.write(magic);
  file.write({"\x01\x00", 2});
  file.write({reinterpret_cast<const char*>(&length), sizeof(length)});
  file.write(header);
  file.write_elements(x);
  file.publish();
}

Tensor load_npy(const std::filesystem::path& path) {
  const OperatorScope scope("load_npy");
  reject_in_trace();
  const MappedFile file(path);
  const Header header(file);
  const std::string_view description = header.description();
  const std::string_view code = description.substr(description.find_first_of("<>|=") == 0 ? 1 : 0);
  const auto* dtype = std::ranges::find(ir::all_dtypes, code, code_of);  // f16 comes before bf16
  if (dtype == ir::all_dtypes.end()) file.refuse("it has the dtype {}, which Braze lacks", ir::quote_name(description));
  std::vector<int64_t> sizes = header.sizes();
  const std::optional<uint64_t> bytes = count_bytes(sizes, *dtype);
  const size_t available = file.bytes().size() - header.end();
  if (!bytes) file.refuse("the shape [{}] is not valid", ir::join(sizes));
  if (bytes != available) {
    file.refuse("the file is {}: {}[{}] needs {} bytes, and it has {}", bytes > available ? "truncated" : "too long",
                to_string(*dtype), ir::join(sizes), *bytes, available);
  }

  // A copy, since NumPy overwrites a file in place, under any mapping of it.
  if (header.is_fortran()) std::ranges::reverse(sizes);
  Tensor stored = empty(sizes, {*dtype});
  auto* elements = static_cast<char*>(stored.data_ptr());
  std::ranges::copy(file.bytes().substr(header.end()), elements);
  for (size_t at = 0; description.starts_with('>') && at < available; at += itemsize(*dtype))
    std::reverse(elements + at, elements + at + itemsize(*dtype));
  std::vector<int> order = dims_between(0, stored.dim());
  std::ranges::reverse(order);
  return header.is_fortran() ? permute(stored, order) : stored;
}

}  // namespace braze
