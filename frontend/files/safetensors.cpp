#include "frontend/files/safetensors.hpp"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "frontend/files/formats.hpp"
#include "frontend/files/json_scan.hpp"
#include "frontend/tracing/trace.hpp"

namespace braze::frontend {
namespace {

using Json = nlohmann::json;
using Kind = JsonValue::Kind;

constexpr size_t length_bytes = sizeof(uint64_t);
constexpr size_t deepest_header = 3;  // a size, in a shape, in a tensor
constexpr const char* metadata_key = "__metadata__";

constexpr std::array<std::pair<DType, std::string_view>, 11> dtype_names{{{boolean, "BOOL"},
                                                                          {u8, "U8"},
                                                                          {i8, "I8"},
                                                                          {i16, "I16"},
                                                                          {i32, "I32"},
                                                                          {i64, "I64"},
                                                                          {f16, "F16"},
                                                                          {bf16, "BF16"},
                                                                          {f32, "F32"},
                                                                          {f64, "F64"},
                                                                          {c64, "C64"}}};

std::optional<Encoding> find_encoding(std::string_view name) {
  for (const auto& [dtype, known] : dtype_names) {
    if (name == known) return Encoding{dtype};
  }
  for (const auto& [bytes, known] : {std::pair(2, "U16"), {4, "U32"}, {8, "U64"}}) {
    if (name == known) return Encoding::of_unsigned(bytes);
  }
  return std::nullopt;
}

uint64_t claimed_length(const InputFile& file) {
  uint64_t length = 0;
  file.read(0, {reinterpret_cast<char*>(&length), length_bytes});
  return length;
}

std::string header_of(const InputFile& file) {
  if (!starts_as_safetensors(file)) {
    refuse_known_formats(file);
    refuse_pytorch_name(file);
    if (file.size() <= length_bytes) file.refuse("the file is truncated: it has only {} bytes", file.size());
    if (file.text(length_bytes, 1) != "{") file.refuse("it is not a safetensors file");
    file.refuse("the header is too large: it claims {} bytes, and may have {}", claimed_length(file),
                longest_safetensors_header);
  }
  const uint64_t length = claimed_length(file);
  if (length > file.size() - length_bytes) file.refuse("the file is truncated within its header of {} bytes", length);
  return file.text(length_bytes, length);
}

/// Checks each entry as the header is scanned, so a fault costs only what comes before it.
class HeaderReader {
 public:
  explicit HeaderReader(InputFile file) : source_(open_elements(std::move(file))) {}

  Archive read() {
    const std::string text = header_of(file());
    start_ = length_bytes + text.size();
    scan_json(file(), "the header", text, deepest_header, [this](JsonPath path, const JsonValue& value) {
      path[0] == metadata_key ? add_metadata(path, value) : add_to_entry(path, value);
    });
    require_no_gaps();
    return std::move(archive_);
  }

 private:
  using Counts = std::optional<std::vector<int64_t>>;
  struct Entry {
    std::optional<std::string> dtype;
    Counts sizes, offsets;
  };
  struct Extent {
    uint64_t begin, end;
    const std::string* name;
  };

  const InputFile& file() const { return source_->file(); }
  [[noreturn]] void refuse_entry(const std::string& name) const {
    file().refuse("{} lacks a valid dtype, shape or data_offsets", show_name(name));
  }

  void add_metadata(JsonPath path, const JsonValue& value) {
    if (path.size() == 2 && value.kind == Kind::string) return archive_.metadata.add(path[1], value.text);
    if (path.size() > 1 || (value.kind != Kind::object && value.kind != Kind::end && value.kind != Kind::null))
      file().refuse("{} must map names to strings", metadata_key);
    if (value.kind != Kind::end && std::exchange(has_metadata_, true))
      file().refuse("the key {} is there twice", metadata_key);
  }

  void add_to_entry(JsonPath path, const JsonValue& value) {
    if (path.size() == 1) {
      if (value.kind == Kind::end) return finish_entry(path[0], std::exchange(entry_, {}));
      if (value.kind != Kind::object && value.kind != Kind::array) refuse_entry(path[0]);
    } else if (path[1] == "dtype") {
      if (value.kind != Kind::string || entry_.dtype) refuse_entry(path[0]);
      entry_.dtype = ir::abridge(value.text);
    } else if (path[1] == "shape" || path[1] == "data_offsets") {
      Counts& counts = path[1] == "shape" ? entry_.sizes : entry_.offsets;
      if (value.kind == Kind::array && !counts) {
        counts.emplace();
      } else if (value.kind == Kind::count && path.size() == deepest_header) {
        counts->push_back(value.count);
      } else if (value.kind != Kind::end) {
        refuse_entry(path[0]);
      }
    }
  }

  void finish_entry(const std::string& name, Entry entry) {
    auto& [dtype, sizes, offsets] = entry;
    if (!dtype || !sizes || !offsets || offsets->size() != 2 || offsets->front() > offsets->back()) refuse_entry(name);
    if (sizes->size() > ir::most_dims)
      file().refuse("{} has {} dimensions, and may have {}", show_name(name), sizes->size(), ir::most_dims);
    const uint64_t begin = offsets->front();
    const uint64_t end = offsets->back();
    const std::optional<Encoding> encoding = find_encoding(*dtype);
    if (encoding && encoding->count_bytes(*sizes) != end - begin) {
      file().refuse("{} is {}[{}], which does not fit its {} bytes", show_name(name),
                    encoding->is_unsigned ? *dtype : to_string(encoding->dtype), support::join(*sizes), end - begin);
    }
    const uint64_t available = file().size() - start_;
    if (end > available) file().refuse("the file is truncated: {} lacks {} bytes", show_name(name), end - available);

    const auto [added, is_new] = archive_.tensors.try_emplace(name, StoredTensor{source_, start_ + begin});
    if (!is_new) file().refuse("the key {} is there twice", show_name(name));
    if (encoding) {
      added->second.encoding = *encoding;
      added->second.sizes = std::move(*sizes);
    } else {
      added->second.problem = fmt::format("has the dtype {}, which Braze lacks", show_name(*dtype));
    }
    extents_.push_back({begin, end, &added->first});
  }

  void require_no_gaps() {
    std::ranges::sort(extents_, {}, [](const Extent& each) { return std::pair(each.begin, each.end); });
    uint64_t reached = 0;
    for (const auto& [begin, end, name] : extents_) {
      if (begin != reached)
        file().refuse("{} {}", show_name(*name), begin < reached ? "overlaps another tensor" : "comes after a gap");
      reached = end;
    }
    if (const uint64_t rest = file().size() - start_ - reached; rest > 0)
      file().refuse("the file is too long: {} bytes follow its last tensor", rest);
  }

  std::shared_ptr<const StoredTensor::Source> source_;
  uint64_t start_ = 0;  // of the elements
  Archive archive_;
  bool has_metadata_ = false;
  Entry entry_;
  std::vector<Extent> extents_;
};

}  // namespace

bool starts_as_safetensors(const InputFile& file) {
  const std::string first = file.text(length_bytes, 1);
  return (first == "{" || first == " ") && claimed_length(file) <= longest_safetensors_header;
}

Archive open_safetensors(InputFile file) { return HeaderReader(std::move(file)).read(); }

void write_safetensors(NewFile& file, const ArchiveContents& contents) {
  if (contents.tensors.contains(metadata_key)) reject("a tensor cannot be called {}", metadata_key);
  // With the widest first, each is aligned to its elements.
  std::vector<std::pair<std::string, Tensor>> ordered(contents.tensors.begin(), contents.tensors.end());
  std::ranges::stable_sort(ordered, std::greater(), [](const auto& each) { return itemsize(each.second.dtype()); });
  Json header{{metadata_key, contents.metadata}};
  int64_t offset = 0;
  for (const auto& [name, tensor] : ordered) {
    const Sizes sizes = to_sizes(tensor.shape());
    const int64_t begin = std::exchange(offset, offset + show(tensor.numel()) * itemsize(tensor.dtype()));
    if (tensor.dtype() == c128)
      reject("{} is c128, which safetensors lacks. Convert it to c64, or save it as .npz.", show_name(name));
    header[name] = {
        {"dtype", std::ranges::find(dtype_names, tensor.dtype(), [](const auto& each) { return each.first; })->second},
        {"shape", std::vector(sizes.begin(), sizes.end())},
        {"data_offsets", {begin, offset}}};
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::exception& error) {
    reject("a name or a string of the tree is not UTF-8: {}", error.what());
  }
  text.resize((text.size() + length_bytes - 1) / length_bytes * length_bytes, ' ');
  const uint64_t length = text.size();
  if (length > longest_safetensors_header)
    reject("the names and plain values need {} bytes, and safetensors allows {}", length, longest_safetensors_header);

  file.write({reinterpret_cast<const char*>(&length), length_bytes});
  file.write(text);
  for (const auto& [name, tensor] : ordered) file.write(DenseBytes(tensor).bytes);
}

}  // namespace braze::frontend
