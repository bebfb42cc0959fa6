#include "importer/reading/literals.hpp"

#include <charconv>

#include "braze/constant.hpp"
#include "braze/ops/creation.hpp"
#include "ir/expr/expr.hpp"
#include "ir/graph/limits.hpp"
#include "ir/graph/scalar.hpp"
#include "ir/text/text.hpp"
#include "support/diagnostics.hpp"

namespace braze::importer {
namespace {

namespace fs = std::filesystem;

// The widths that pad 8 dimensions, and the bounds of a region of interest in 4.
constexpr int64_t most_listed_integers = 16, most_listed_reals = 8;

int64_t count_of(const Ints& sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) {
    if (size < 0) support::fail("it has a size of {}", size);
    count = ir::checked_multiply(count, size);
  }
  return count;
}

/// The elements that a message lists one by one, as they would lie in `raw_data`.
std::string pack_listed(const onnx::TensorProto& proto, const ElementType& type) {
  std::string bytes;
  auto append = [&](const auto& numbers) {
    for (const auto number : numbers) bytes.append(reinterpret_cast<const char*>(&number), std::max(type.bits / 8, 1));
  };
  if (type.dtype == f32) {
    append(proto.float_data());
  } else if (type.dtype == f64) {
    append(proto.double_data());
  } else if (type.dtype != i64) {
    append(proto.int32_data());
  } else if (type.is_signed) {
    append(proto.int64_data());
  } else {
    append(proto.uint64_data());
  }
  return bytes;
}

/// For a type that Braze holds in more bits, and for booleans, whose bytes must be 0 or 1.
std::string widen(std::string_view stored, const ElementType& type, int64_t count) {
  std::string wide(count * itemsize(type.dtype), 0);
  for (int64_t i = 0; i < count; ++i) {
    uint64_t word = 0;
    stored.copy(reinterpret_cast<char*>(&word), std::max(type.bits / 8, 1), i * type.bits / 8);
    auto value = static_cast<int64_t>((word >> (i * type.bits % 8)) & ((uint64_t{1} << type.bits) - 1));
    if (value > type.highest()) value += 2 * type.lowest();
    ir::Scalar::from_integer(value, type.dtype).store(&wide[i * itemsize(type.dtype)]);
  }
  return wide;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace

std::shared_ptr<const Literal> LiteralReader::finish(Literal literal, std::string_view stored) const {
  const ElementType& type = *literal.type;
  const int64_t count = count_of(literal.sizes);
  std::string wide;
  if (type.bits < 8 * itemsize(type.dtype) || type.dtype == boolean) stored = wide = widen(stored, type, count);
  auto list = [&](auto numbers, auto convert) {
    for (int64_t i = 0; i < count; ++i)
      numbers.push_back((ir::Scalar::load(&stored[i * itemsize(type.dtype)], type.dtype).*convert)());
    literal.elements = std::move(numbers);
  };
  if (count > (is_floating_point(type.dtype) ? most_listed_reals : most_listed_integers)) {
    literal.tensor =
        constant(from_blob(static_cast<const void*>(stored.data()), literal.sizes, type.dtype).to(device_));
  } else if (is_floating_point(type.dtype)) {
    list(Reals(), &ir::Scalar::real);
  } else {
    list(Ints(), &ir::Scalar::integer);
  }
  return std::make_shared<const Literal>(std::move(literal));
}

// In Hugging Face's cache a model and its data are both links, into one other folder.
LiteralReader::DataFile& LiteralReader::open(const std::string& location) {
  const fs::path folder = fs::absolute(model_).parent_path();
  const fs::path path = (folder / location).lexically_normal();
  std::error_code error;
  const fs::path real = fs::weakly_canonical(folder / location, error);
  if (location.find('\0') != std::string::npos || fs::path(location).is_absolute() ||
      !lies_in(path, folder.lexically_normal()) ||
      !(error || lies_in(real, fs::canonical(folder)) || real.parent_path() == fs::canonical(model_).parent_path()))
    support::fail("its data is in {}, which lies outside the model's folder", ir::quote(location));
  if (error) support::fail("{}: {}", ir::quote(location), error.message());
  if (!files_.contains(real)) {
    const detail::OpenFile file = detail::open_file("its data", real, false);
    files_.emplace(real, DataFile{file, file.size});
  }
  return files_.at(real);
}

std::shared_ptr<const Literal> LiteralReader::read_external(const onnx::TensorProto& proto, Literal literal,
                                                            uint64_t bytes) {
  std::map<std::string, std::string> entries;
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) entries[entry.key()] = entry.value();
  auto number = [&](const char* key, uint64_t value) {
    const std::string& text = entries[key];
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (!text.empty() && (error != std::errc() || *end != 0)) support::fail("the {} of its data is not a number", key);
    return value;
  };
  const uint64_t offset = number("offset", 0);
  if (number("length", bytes) != bytes)
    support::fail("it takes {} bytes, and its data has {}", bytes, number("length", 0));
  DataFile& data = open(entries["location"]);
  if (offset > data.file.size || bytes > data.file.size - offset)
    support::fail("its data ends after {} does, which may be truncated", ir::quote(entries["location"]));

  std::shared_ptr<const Literal>& shared =
      data.literals[{offset, fmt::format("{} {}", literal.type->code, support::join(literal.sizes))}];
  if (shared) return shared;
  support::require(bytes <= data.unclaimed, "its data overlaps that of other tensors");
  data.unclaimed -= bytes;
  const Tensor stored = empty({bytes}, {u8});
  data.file.read(offset, {static_cast<char*>(stored.data_ptr()), bytes});
  return shared = finish(std::move(literal), {static_cast<const char*>(stored.data_ptr()), bytes});
}

std::shared_ptr<const Literal> LiteralReader::read(onnx::TensorProto& proto) try {
  std::shared_ptr<const Literal>& known = known_[&proto];
  if (known) return known;
  ir::require_rank(proto.dims_size());
  Literal literal{&element_type(proto.data_type()), {proto.dims().begin(), proto.dims().end()}};
  const uint64_t bytes =
      (static_cast<uint64_t>(ir::checked_multiply(count_of(literal.sizes), literal.type->bits)) + 7) / 8;
  if (proto.data_location() == onnx::TensorProto::EXTERNAL)
    return known = read_external(proto, std::move(literal), bytes);
  const std::string stored =
      proto.has_raw_data() ? std::move(*proto.mutable_raw_data()) : pack_listed(proto, *literal.type);
  if (stored.size() != bytes)
    support::fail("{}[{}] takes {} bytes, and it has {}", literal.type->name, support::join(literal.sizes), bytes,
                  stored.size());
  return known = finish(std::move(literal), stored);
} catch (const Error& error) {
  support::fail("the tensor {}: {}", ir::quote(proto.name().substr(0, longest_shown_name)), error.what());
}

}  // namespace braze::importer
