#include "frontend/files/archive.hpp"

#include <sys/sysinfo.h>

#include <algorithm>
#include <cstring>

#include "braze/ops.hpp"
#include "frontend/files/formats.hpp"
#include "frontend/files/npz.hpp"
#include "frontend/files/safetensors.hpp"
#include "frontend/files/shards.hpp"
#include "frontend/ops/common/views.hpp"
#include "frontend/tracing/devices.hpp"

namespace braze::frontend {
namespace {

namespace fs = std::filesystem;

class FileElements final : public StoredTensor::Source {
 public:
  explicit FileElements(InputFile file) : file_(std::move(file)) {}

  const InputFile& file() const override { return file_; }
  void read(const StoredTensor& tensor, std::span<char> into) const override { file_.read(tensor.position, into); }

 private:
  InputFile file_;
};

[[noreturn]] void refuse_tensor(const StoredTensor& tensor, std::string_view name, std::string_view problem) {
  const std::string_view caller = OperatorScope::current();
  throw UnreadableTensor(fmt::format("{}{}{}: {} {}", caller, caller.empty() ? "" : ": ",
                                     tensor.source->file().path().string(), name.empty() ? "it" : show_name(name),
                                     problem));
}

/// In place, and so from the last element to the first.
template <class Narrow, class Wide>
void widen(char* elements, size_t count) {
  for (size_t i = count; i-- > 0;) {
    Narrow narrow = 0;
    std::memcpy(&narrow, elements + i * sizeof(Narrow), sizeof(Narrow));
    const Wide wide = narrow;
    std::memcpy(elements + i * sizeof(Wide), &wide, sizeof(Wide));
  }
}

ir::Scalar first_where(const Tensor& mask, const Tensor& x) {
  const Tensor found = take(x, argmax(mask.to(u8)));
  return ir::Scalar::load(found.data_ptr<const void>(), x.dtype());
}

}  // namespace

std::optional<uint64_t> Encoding::count_bytes(const std::vector<int64_t>& sizes) const {
  int64_t span = itemsize(dtype);  // as if no size were 0, since the strides must fit too
  for (const int64_t size : sizes) {
    if (size < 0 || __builtin_mul_overflow(span, std::max<int64_t>(size, 1), &span)) return std::nullopt;
  }
  return std::ranges::count(sizes, 0) > 0 ? 0 : span / itemsize(dtype) * bytes;
}

void StoredTensor::require_readable(std::string_view name) const {
  if (!problem.empty()) refuse_tensor(*this, name, problem);
}

Tensor StoredTensor::read(std::string_view name) const {
  require_readable(name);
  std::vector<int64_t> in_order = sizes;
  if (is_fortran) std::ranges::reverse(in_order);
  const Tensor x = Access::tensor(allocate(encoding.dtype, in_order));
  const std::span stored(static_cast<char*>(x.data_ptr()), encoding.count_bytes(sizes).value());
  source->read(*this, stored);

  const size_t count = stored.size() / encoding.bytes;
  const size_t word = is_complex(encoding.dtype) ? encoding.bytes / 2 : encoding.bytes;
  for (size_t at = 0; encoding.is_big_endian && at < stored.size(); at += word)
    std::ranges::reverse(stored.subspan(at, word));
  for (size_t i = 0; encoding.dtype == boolean && i < count; ++i) stored[i] = stored[i] != 0 ? 1 : 0;
  if (encoding.is_unsigned && encoding.bytes == sizeof(uint16_t)) widen<uint16_t, int32_t>(stored.data(), count);
  if (encoding.is_unsigned && encoding.bytes == sizeof(uint32_t)) widen<uint32_t, int64_t>(stored.data(), count);
  if (encoding.is_unsigned && encoding.bytes == sizeof(uint64_t)) {
    for (const int64_t value : std::span(x.data_ptr<int64_t>(), count)) {
      if (value < 0)
        refuse_tensor(*this, name, fmt::format("holds {}, which does not fit i64", static_cast<uint64_t>(value)));
    }
  }
  std::vector<int> order = dims_between(0, x.dim());
  std::ranges::reverse(order);
  return is_fortran ? permute(x, order) : x;
}

std::shared_ptr<const StoredTensor::Source> open_elements(InputFile file) {
  return std::make_shared<const FileElements>(std::move(file));
}

void Metadata::add(std::string_view key, std::string_view value) {
  for (const std::string_view part : {key, value}) ends_.push_back(text_.append(part).size());
}

std::pair<std::string_view, std::string_view> Metadata::operator[](size_t index) const {
  const size_t begin = index == 0 ? 0 : ends_[2 * index - 1];
  const size_t middle = ends_[2 * index];
  const std::string_view text = text_;
  return {text.substr(begin, middle - begin), text.substr(middle, ends_[2 * index + 1] - middle)};
}

std::optional<std::string_view> Metadata::find(std::string_view key) const {
  for (size_t i = 0; i < size(); ++i) {
    if ((*this)[i].first == key) return (*this)[i].second;
  }
  return std::nullopt;
}

// By the content first, since a file may have been renamed.
Archive open_archive(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return open_archive(find_weights(path));
  InputFile file(path);
  if (!starts_as_safetensors(file)) {
    if (is_zip(file)) return open_npz(std::move(file));
    if (extension_of(path) == ".json") return open_shards(file);
  }
  return open_safetensors(std::move(file));
}

void write_archive(const fs::path& path, const ArchiveContents& contents, bool compresses) {
  require_fitting_name(path, "safetensors and .npz files", {".safetensors", ".npz"});
  const bool is_npz = extension_of(path) == ".npz";
  if (compresses && !is_npz) reject("only an .npz file can be compressed, and the name is {}", path.string());
  NewFile file(path);
  is_npz ? write_npz(file, contents, compresses) : write_safetensors(file, contents);
  file.publish();
}

DenseBytes::DenseBytes(const Tensor& x) {
  const std::shared_ptr<TensorImpl> dense = on_cpu(contiguous(x));
  owner = dense;
  bytes = {reinterpret_cast<const char*>(dense->memory.data()),
           static_cast<size_t>(dense->memory.elements() * itemsize(dense->dtype))};
}

void require_memory_for(const fs::path& path, const Archive& archive) {
  constexpr double gigabyte = 1e9;
  struct sysinfo machine{};
  support::require_success(sysinfo(&machine) == 0);
  const double has = static_cast<double>(machine.totalram + machine.totalswap) * machine.mem_unit;
  double needs = 0;
  for (const auto& [name, tensor] : archive.tensors) {
    if (tensor.problem.empty())
      needs += static_cast<double>(Encoding{tensor.encoding.dtype}.count_bytes(tensor.sizes).value());
  }
  if (needs > has) {
    reject("{}: out of memory: its tensors take {:.1f} GB, and this machine has {:.1f} GB", path.string(),
           needs / gigabyte, has / gigabyte);
  }
}

Tensor convert_stored(const Tensor& x, DType dtype, std::string_view subject) {
  if (is_complex(dtype) && x.dtype() != dtype) {
    convert_stored(is_complex(x.dtype()) ? view_as_real(x) : x, ir::real_type(dtype), subject);
    return x.to(dtype);
  }
  Tensor converted = x.to(dtype);
  const bool is_float = is_floating_point(x.dtype());
  const bool widens = is_float == is_floating_point(dtype) && itemsize(dtype) > itemsize(x.dtype());
  if (x.dtype() == dtype || widens || x.numel() == 0) return converted;
  const Tensor lost = is_float ? isinf(converted) != isinf(x) : converted.to(i64) != x.to(i64);
  if (any(lost).item<bool>())
    reject("{} holds {}, which does not fit {}", subject, to_string(first_where(lost, x)), to_string(dtype));
  return converted;
}

}  // namespace braze::frontend
