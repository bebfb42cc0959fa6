// Tensors as text, laid out as PyTorch does it.
#include <cmath>

#include "frontend/tensor/door/door.hpp"
#include "frontend/tensor/operator_scope.hpp"
#include "frontend/tracing/devices.hpp"
#include "frontend/tracing/trace.hpp"

namespace braze {

using namespace frontend;

namespace {

// PyTorch's defaults.
constexpr int64_t most_elements_in_full = 1000;
constexpr int64_t edge_items = 3;
constexpr double largest_plain = 1e8, smallest_plain = 1e-4, widest_plain_ratio = 1e3;  // with no exponent
constexpr size_t line_width = 80;
constexpr std::string_view opening = "tensor(";

constexpr int64_t gap = -1;

class Printer {
 public:
  explicit Printer(const TensorImpl& impl) : memory_(impl.memory), dtype_(impl.dtype) {
    collect(0, 0);
    const std::string_view pattern = choose_pattern();
    for (auto value = values_.begin(); value != values_.end(); ++value) {
      std::string& cell = cells_.emplace_back(format(*value, pattern));
      if (is_complex(dtype_)) {
        const std::string imaginary = format(*++value, pattern);
        cell += fmt::format("{}{}j", imaginary.starts_with('-') ? "" : "+", imaginary);
      }
      width_ = std::max(width_, cell.size());
    }
  }

  std::string lay_out(size_t dim = 0) {
    if (dim == memory_.sizes.size()) return fmt::format("{:>{}}", cells_[next_++], width_);
    const size_t indent = opening.size() + dim + 1;
    const size_t inner = memory_.sizes.size() - dim - 1;
    const size_t per_line =
        inner > 0 ? 1 : std::max<size_t>((line_width + 1 - std::min(indent, line_width)) / (width_ + 2), 1);
    const std::string line_break = fmt::format(",{:\n>{}}{:{}}", "", std::max<size_t>(inner, 1), "", indent);
    std::string text = "[";
    size_t count = 0;
    for (const int64_t position : shown_along(dim)) {
      if (count > 0) text += count % per_line == 0 ? line_break : ", ";
      ++count;
      text += position != gap ? lay_out(dim + 1) : std::string(inner > 0 ? "..." : " ...");
    }
    return text + "]";
  }

 private:
  std::vector<int64_t> shown_along(size_t dim) const {
    const int64_t size = memory_.sizes[dim];
    const bool is_cut = memory_.elements() > most_elements_in_full && size > 2 * edge_items;
    std::vector<int64_t> positions;
    for (int64_t position = 0; position < size; ++position) {
      if (is_cut && position == edge_items) {
        positions.push_back(gap);
        position = size - edge_items;
      }
      positions.push_back(position);
    }
    return positions;
  }

  void collect(size_t dim, int64_t offset) {
    if (dim == memory_.sizes.size()) {
      const DType part = ir::real_type(dtype_);
      for (int64_t byte = 0; byte < itemsize(dtype_); byte += itemsize(part))
        values_.push_back(ir::Scalar::load(memory_.data() + offset * itemsize(dtype_) + byte, part));
      return;
    }
    for (const int64_t position : shown_along(dim)) {
      if (position != gap) collect(dim + 1, offset + position * memory_.strides[dim]);
    }
  }

  /// One for all elements, so that their points line up.
  std::string_view choose_pattern() const {
    double smallest = std::numeric_limits<double>::infinity();
    double largest = 0;
    bool are_whole = true;
    for (const ir::Scalar value : values_) {
      const double magnitude = std::abs(value.real());
      if (magnitude == 0 || !std::isfinite(magnitude)) continue;
      smallest = std::min(smallest, magnitude);
      largest = std::max(largest, magnitude);
      are_whole &= magnitude == std::floor(magnitude);
    }
    if (largest > largest_plain || smallest < smallest_plain || largest / smallest > widest_plain_ratio)
      return "{:.4e}";
    return are_whole ? "{:.0f}." : "{:.4f}";
  }

  std::string format(ir::Scalar value, std::string_view pattern) const {
    if (dtype_ == boolean) return value.integer() != 0 ? "true" : "false";
    if (std::isnan(value.real())) return "nan";  // whatever its sign
    if (!ir::is_inexact(dtype_) || !std::isfinite(value.real())) return to_string(value);
    return fmt::format(fmt::runtime(pattern), value.real());
  }

  const Memory& memory_;
  DType dtype_;
  std::vector<ir::Scalar> values_;  // those that are shown, or their parts
  std::vector<std::string> cells_;
  size_t width_ = 0;
  size_t next_ = 0;
};

}  // namespace

std::string Tensor::text() const {
  if (!defined()) return "tensor(undefined)";
  if (is_checking() && impl_->is_proxy)
    return fmt::format("{}traced, shape={}, dtype={})", opening, show(shape()), to_string(dtype()));
  const TensorImpl& impl = *impl_;
  const bool is_on_gpu = !impl.traced && impl.memory.device != cpu;
  const std::string place = is_on_gpu ? ", device=" + ir::to_string(impl.memory.device) : "";
  if (impl.traced || impl.memory.elements() == 0 || (is_on_gpu && detail::is_tracing())) {
    const Shape sizes = impl.traced ? impl.traced->layout.sizes : Shape(impl.memory.sizes);
    return fmt::format("{}{}, shape={}, dtype={}{})", opening,
                       impl.traced || impl.memory.elements() > 0 ? "traced" : "[]", show(sizes), to_string(impl.dtype),
                       place);
  }
  std::string notes;
  if (impl.memory.elements() > most_elements_in_full) notes += ", shape=" + show(Shape(impl.memory.sizes));
  if (ir::real_type(impl.dtype) != f32 && impl.dtype != i64 && impl.dtype != boolean)
    notes += fmt::format(", dtype={}", to_string(impl.dtype));
  return fmt::format("{}{}{}{})", opening, Printer(*on_cpu(*this)).lay_out(), notes, place);
}

}  // namespace braze
