#include "frontend/files/safetensors.hpp"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

#include "frontend/trace.hpp"
#include "ir/text.hpp"

namespace braze::frontend {
namespace {

using Json = nlohmann::json;
using ir::quote_name;

constexpr uint64_t longest_header = 100'000'000;  // the format's own limit
constexpr size_t length_bytes = sizeof(uint64_t);
constexpr int deepest_header = 3;  // a size, in a shape, in a tensor
constexpr const char* metadata_key = "__metadata__";

constexpr std::array<std::pair<DType, std::string_view>, 10> dtype_names{{{boolean, "BOOL"},
                                                                          {u8, "U8"},
                                                                          {i8, "I8"},
                                                                          {i16, "I16"},
                                                                          {i32, "I32"},
                                                                          {i64, "I64"},
                                                                          {f16, "F16"},
                                                                          {bf16, "BF16"},
                                                                          {f32, "F32"},
                                                                          {f64, "F64"}}};

struct Entry {
  std::string name;
  DType dtype;
  std::vector<int64_t> sizes;
  uint64_t begin, end;
};

std::string_view header_of(const MappedFile& file) {
  const std::string_view bytes = file.bytes();
  if (bytes.size() <= length_bytes) file.refuse("the file is truncated: it has only {} bytes", bytes.size());
  uint64_t length = 0;
  std::memcpy(&length, bytes.data(), length_bytes);
  if (bytes[length_bytes] != '{' && (bytes[length_bytes] != ' ' || length > longest_header))
    file.refuse("it is {}", file.guess_kind("not a safetensors file"));
  if (length > longest_header)
    file.refuse("the header is too large: it claims {} bytes, and may have {}", length, longest_header);
  if (length > bytes.size() - length_bytes) file.refuse("the file is truncated within its header of {} bytes", length);
  return bytes.substr(length_bytes, length);
}

Json parse_header(const MappedFile& file, std::string_view text) {
  std::set<std::string> names;
  // Checked in a pass that keeps nothing, since a parser with a callback is quadratic in what it keeps.
  auto inspect = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > deepest_header) file.refuse("the header is nested too deeply");
    if (depth == 1 && event == Json::parse_event_t::key && !names.insert(parsed.get<std::string>()).second)
      file.refuse("the key {} is there twice", quote_name(parsed.get<std::string>()));
    return depth == 0;
  };
  try {
    if (!Json::parse(text, inspect).is_object()) file.refuse("the header is not a JSON object");
    return Json::parse(text);
  } catch (const Json::exception& error) {
    file.refuse("the header is not valid JSON: {}", error.what());
  }
}

std::optional<std::vector<int64_t>> counts_in(const Json& entry, const char* field) {
  auto is_count = [](const Json& each) {
    return each.is_number_unsigned() && std::in_range<int64_t>(each.get<uint64_t>());
  };
  const auto list = entry.find(field);
  if (list == entry.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_count))
    return std::nullopt;
  return list->get<std::vector<int64_t>>();
}

Entry parse_entry(const MappedFile& file, const std::string& name, const Json& entry) {
  const auto sizes = counts_in(entry, "shape");
  const auto offsets = counts_in(entry, "data_offsets");
  const auto dtype_name = entry.find("dtype");
  if (!sizes || !offsets || offsets->size() != 2 || dtype_name == entry.end() || !dtype_name->is_string())
    file.refuse("{} lacks a valid dtype, shape or data_offsets", quote_name(name));
  const auto* known =
      std::ranges::find(dtype_names, dtype_name->get<std::string>(), [](const auto& each) { return each.second; });
  if (known == dtype_names.end())
    file.refuse("{} has the dtype {}, which Braze lacks", quote_name(name), dtype_name->dump());
  if (sizes->size() > ir::most_dims)
    file.refuse("{} has {} dimensions, and may have {}", quote_name(name), sizes->size(), ir::most_dims);
  const std::optional<uint64_t> bytes = count_bytes(*sizes, known->first);
  if (!bytes || std::cmp_not_equal(offsets->back() - offsets->front(), *bytes)) {
    file.refuse("{} is {}[{}], which does not fit its {} bytes", quote_name(name), to_string(known->first),
                ir::join(*sizes), offsets->back() - offsets->front());
  }
  return {name, known->first, *sizes, static_cast<uint64_t>(offsets->front()), static_cast<uint64_t>(offsets->back())};
}

std::map<std::string, std::string> parse_metadata(const MappedFile& file, const Json& metadata) {
  if (metadata.is_null()) return {};
  if (!metadata.is_object() ||
      !std::all_of(metadata.begin(), metadata.end(), [](const Json& each) { return each.is_string(); }))
    file.refuse("{} must map names to strings", metadata_key);
  return metadata.get<std::map<std::string, std::string>>();
}

}  // namespace

Safetensors read_safetensors(const MappedFile& file) {
  const std::string_view text = header_of(file);
  const Json header = parse_header(file, text);
  Safetensors contents;
  std::vector<Entry> entries;
  for (const auto& [name, entry] : header.items()) {
    if (name == metadata_key) {
      contents.metadata = parse_metadata(file, entry);
    } else {
      entries.push_back(parse_entry(file, name, entry));
    }
  }
  std::ranges::sort(entries, {}, [](const Entry& each) { return std::pair(each.begin, each.end); });
  const size_t start = length_bytes + text.size();
  const uint64_t available = file.bytes().size() - start;
  uint64_t reached = 0;
  for (const auto& [name, dtype, sizes, begin, end] : entries) {
    if (begin != reached)
      file.refuse("{} {}", quote_name(name), begin < reached ? "overlaps another tensor" : "comes after a gap");
    if (end > available) file.refuse("the file is truncated: {} lacks {} bytes", quote_name(name), end - available);
    contents.tensors.emplace(name, file.tensor_at(start + begin, sizes, dtype));
    reached = end;
  }
  if (reached != available) file.refuse("the file is too long: {} bytes follow its last tensor", available - reached);
  return contents;
}

void write_safetensors(const std::filesystem::path& path, const Safetensors& contents) {
  if (contents.tensors.contains(metadata_key)) reject("a tensor cannot be called {}", metadata_key);
  // With the widest first, each is aligned to its elements.
  std::vector<std::pair<std::string, Tensor>> ordered(contents.tensors.begin(), contents.tensors.end());
  std::ranges::stable_sort(ordered, std::greater(), [](const auto& each) { return itemsize(each.second.dtype()); });
  Json header{{metadata_key, contents.metadata}};
  int64_t offset = 0;
  for (const auto& [name, tensor] : ordered) {
    const Sizes sizes = to_sizes(tensor.shape());
    const int64_t begin = std::exchange(offset, offset + show(tensor.numel()) * itemsize(tensor.dtype()));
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
  if (length > longest_header)
    reject("the names and plain values need {} bytes, and safetensors allows {}", length, longest_header);

  NewFile file(path);
  file.write({reinterpret_cast<const char*>(&length), length_bytes});
  file.write(text);
  for (const auto& [name, tensor] : ordered) file.write_elements(tensor);
  file.publish();
}

}  // namespace braze::frontend
