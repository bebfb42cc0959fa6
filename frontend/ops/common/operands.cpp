#include "frontend/ops/common/operands.hpp"

#include <algorithm>
#include <cmath>

#include "braze/ops/comparison.hpp"
#include "braze/ops/complex.hpp"
#include "braze/ops/elementwise.hpp"

namespace braze::frontend {
namespace {

using ir::kind_of;

DType promote(DType a, DType b) {
  if (is_complex(a) || is_complex(b)) return ir::complex_type(promote(ir::real_type(a), ir::real_type(b)));
  if (kind_of(a) != kind_of(b)) return kind_of(a) > kind_of(b) ? a : b;
  if (a == b || itemsize(a) != itemsize(b)) return itemsize(a) > itemsize(b) ? a : b;
  return is_floating_point(a) ? f32 : i16;  // f16 with bf16, or u8 with i8
}

bool holds_range_of(DType dtype, DType given) {
  if (given == boolean || dtype == given || dtype == f64) return true;
  if (ir::is_integer(dtype)) return promote(dtype, given) == dtype;
  if (ir::is_integer(given)) return dtype != f16 || itemsize(given) <= 2;
  return given == f16 || (dtype == f32 && given == bf16);
}

/// The finite numbers that convert to `dtype` with no overflow.
std::pair<double, double> range_for(DType given, DType dtype) {
  if (is_floating_point(dtype)) {
    // From here on a number rounds to infinity.
    const double overflow = dtype == f32 ? 0x1.ffffffp127 : dtype == f16 ? 0x1.ffep15 : 0x1.ffp127;
    const double highest =
        dtype == f32 ? std::nextafter(overflow, 0) : std::nextafter(static_cast<float>(overflow), 0.F);
    return {-highest, highest};
  }
  if (dtype == i64) return {-0x1p63, std::nextafter(0x1p63, 0)};
  const double highest = ir::identity(ir::Combine::min, dtype).real();
  if (dtype == u8) return {is_floating_point(given) ? 0 : -highest, highest};
  return {-highest - 1, highest};
}

}  // namespace

int wrap_dim(int64_t dim, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  if (dim < -count || dim >= count)
    reject("dimension {} is out of range. It must be from {} to {}.", dim, -count, count - 1);
  return static_cast<int>(dim < 0 ? dim + count : dim);
}

std::vector<int> wrap_dims(const Dims& dims, int64_t rank) {
  std::vector<int> wrapped;
  for (int dim = 0; dims.is_all() && dim < rank; ++dim) wrapped.push_back(dim);
  for (const int64_t given : dims.listed()) {
    const int dim = wrap_dim(given, rank);
    if (std::ranges::count(wrapped, dim) > 0)
      reject("dimension {} appears twice in [{}]", dim, support::join(dims.listed()));
    wrapped.push_back(dim);
  }
  if (rank == 0) wrapped.clear();
  return wrapped;
}

void require_sizes(const Shape& shape) {
  if (std::ranges::any_of(shape, [](const Dim& size) { return size < 0; }))
    reject("the shape {} has a negative size", show(shape));
  int64_t bytes = itemsize(c128);
  for (const Dim& size : shape) {
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(show(size), 1), &bytes))
      reject("the shape {} is too large", show(shape));
  }
}

void require_strides(const Shape& shape, const std::vector<int64_t>& strides) {
  if (strides.size() != shape.size() || std::ranges::any_of(strides, [](int64_t stride) { return stride < 0; })) {
    reject("the shape {} needs {} strides that are not negative, and got [{}]", show(shape), shape.size(),
           support::join(strides));
  }
}

void require_floating_point(const Tensor& x) {
  if (!is_floating_point(x.dtype())) {
    reject("needs a floating-point tensor, and got {}. Convert it with `.to(f32)`.", to_string(x.dtype()));
  }
}

void require_inexact(const Tensor& x) {
  if (!is_complex(x.dtype())) require_floating_point(x);
}

void reject_complex(DType dtype) {
  if (is_complex(dtype)) reject("is not defined for complex tensors. Take their `real`, `imag` or `abs`.");
}

void require_index(const Tensor& index) {
  if (!admits(ir::DTypes::index, index.dtype()))
    reject("the index must be i64 or i32, and is {}", to_string(index.dtype()));
}

void require_rank(const Tensor& x, std::string_view role, int64_t fewest, int64_t most) {
  if (x.dim() >= fewest && x.dim() <= most) return;
  std::string count = fewest == most ? std::to_string(most) : fmt::format("{} to {}", fewest, most);
  if (most == std::numeric_limits<int64_t>::max()) count = fmt::format("at least {}", fewest);
  reject("the {} has shape {}, and must have {} dimension{}", role, show(x.shape()), count,
         count.ends_with('1') ? "" : "s");
}

void require_dtype(const Tensor& x, std::string_view role, DType dtype) {
  if (x.dtype() != dtype)
    reject("the {} is {}, and must be {}. Convert it with `.to`.", role, to_string(x.dtype()), to_string(dtype));
}

void require_shape(const Tensor& x, std::string_view role, const Shape& shape) {
  if (x.shape() != shape) reject("the {} has shape {}, and must have shape {}", role, show(x.shape()), show(shape));
}

void require_values(std::string_view advice) {
  if (Trace::current() != nullptr)
    reject("the shape of the result depends on values, which are unknown while tracing. {}", advice);
}

Shape sizes_per_dimension(const Extents& given, std::string_view role, int64_t count, int64_t least) {
  // No window is this long, and sums and products of a few of them cannot overflow.
  constexpr int64_t most = std::numeric_limits<int32_t>::max();
  Shape numbers = given.listed.size() == 1 ? Shape(std::vector(count, given.listed.front())) : given.listed;
  if (std::ssize(numbers) != count ||
      std::ranges::any_of(numbers, [&](const Dim& n) { return n < least || n > most; })) {
    reject("{} is {}, and must be {} from {} to {}", role, show(given.listed),
           count == 1 ? "a number" : fmt::format("one or {} numbers", count), least, most);
  }
  return numbers;
}

std::vector<int64_t> per_dimension(const Extents& given, std::string_view role, int64_t count, int64_t least) {
  const Sizes exact = to_sizes(sizes_per_dimension(given, role, count, least));
  return {exact.begin(), exact.end()};
}

void reject_boolean(DType dtype) {
  if (dtype == boolean) reject("is not defined for boolean tensors. Convert with `.to`, or use a logical operator.");
}

void require_fits(const Tensor& value, DType dtype) {
  const DType given = value.dtype();
  if (dtype == boolean || is_complex(dtype)) return;
  if (is_complex(given)) {
    check(imag(value) == 0, fmt::format("a complex value does not fit in {}", to_string(dtype)));
    return require_fits(real(value), dtype);
  }
  if (holds_range_of(dtype, given)) return;
  const auto [lowest, highest] = range_for(given, dtype);
  auto refuse = [&](const auto& shown) { reject("the value {} does not fit in {}", shown, to_string(dtype)); };
  if (const std::optional<ir::Scalar> number = known_number(value)) {
    const double real = number->real();
    if (!(real >= lowest && real <= highest) && (ir::is_integer(dtype) || std::isfinite(real)))
      refuse(to_string(*number));
  } else if (const std::optional<Dim> size = known_size(value)) {
    if (*size < static_cast<int64_t>(lowest) || *size > static_cast<int64_t>(highest)) refuse(show(*size));
  } else {
    const Tensor real = cast(value, f64);
    const Tensor is_inside = (real >= lowest) & (real <= highest);
    check(ir::is_integer(dtype) ? is_inside : is_inside | ~isfinite(real),
          fmt::format("the value does not fit in {}", to_string(dtype)));
  }
}

void require_numbers_fit(std::initializer_list<Tensor> operands, DType dtype) {
  if (dtype == f32 || is_complex(dtype)) return;
  for (const Tensor& operand : operands) {
    if (is_weak(operand)) require_fits(operand, dtype);
  }
}

// From the inside out, so that the batch is asked about last, if at all.
bool has_dense_strides(const Layout& layout) {
  const UnlessEmpty any_strides_serve(layout.sizes);
  const Layout dense = Layout::contiguous(layout.sizes);
  for (int64_t d = std::ssize(layout.sizes); d-- > 0;) {
    if (!known_equal(layout.strides[d], dense.strides[d]) && layout.sizes[d] != 1 &&
        layout.strides[d] != dense.strides[d])
      return false;
  }
  return true;
}

// Tensors with dimensions outrank those without, which outrank numbers. A lower rank has a say only if its kind
// is higher, and none in the width of floats.
DType result_type(std::span<const Tensor> operands) {
  const bool all_weak = std::ranges::all_of(operands, is_weak);
  std::array<std::optional<DType>, 3> by_rank;
  for (const Tensor& operand : operands) {
    const DType dtype = all_weak ? operand.dtype() : default_dtype(operand);
    std::optional<DType>& slot = by_rank[is_weak(operand) ? 2 : static_cast<size_t>(operand.dim() == 0)];
    slot = promote(slot.value_or(dtype), dtype);
  }
  DType result = boolean;
  for (const std::optional<DType>& dtype : by_rank) {
    if (dtype && kind_of(*dtype) > kind_of(result))
      result = is_floating_point(result) ? ir::complex_type(result) : *dtype;
  }
  return result;
}

DType inexact_result_type(std::initializer_list<Tensor> operands) {
  const DType dtype = result_type(operands);
  if (ir::is_inexact(dtype)) return dtype;
  return std::ranges::all_of(operands, is_weak) ? f64 : f32;
}

DType real_result_type(std::initializer_list<Tensor> operands) {
  const DType dtype = inexact_result_type(operands);
  reject_complex(dtype);
  return dtype;
}

DType sum_type(const Tensor& x, std::optional<DType> asked) {
  return asked.value_or(ir::is_inexact(x.dtype()) ? x.dtype() : i64);
}

DType widest_of_kind(DType dtype) { return is_complex(dtype) ? c128 : f64; }

DType compute_type(DType dtype) { return ir::is_half(dtype) ? f32 : dtype; }

Tensor to_compute_type(const Tensor& x) { return cast(x, compute_type(x.dtype())); }

DType combining_type(ir::Combine how, DType dtype) {
  return how == ir::Combine::mul && ir::is_inexact(dtype) ? widest_of_kind(dtype) : compute_type(dtype);
}

Tensor scaled(const Tensor& x, const std::optional<Tensor>& factor) {
  if (!factor) return x;
  require_rank(*factor, "coefficient", 0, 0);
  if (!ir::keeps_kind(factor->dtype(), x.dtype())) {
    reject("a {} coefficient cannot multiply {}", is_complex(factor->dtype()) ? "complex" : "floating-point",
           to_string(x.dtype()));
  }
  require_numbers_fit({*factor}, x.dtype());
  const Promoted in({x, *factor}, x.dtype(), Promoted::Scalars::exact);
  return in.finish(map(x.dtype() == boolean ? ir::Op::bit_and : ir::Op::mul, {in[0], in[1]}));
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  for (int64_t d = -1; d >= -std::min(std::ssize(a), std::ssize(b)); --d) {
    // Asking about 1 last keeps a symbolic size that happens to be 1 symbolic, unless it has to broadcast.
    if (known_equal(b[d], 1) || (!known_equal(a[d], 1) && show(a[d]) == show(b[d]) && a[d] == b[d])) {
      result[d] = a[d];
    } else if (show(a[d]) == 1 || show(b[d]) == 1) {
      result[d] = show(a[d]) == 1 && a[d] == 1 ? b[d] : a[d];
    } else {
      reject("the shapes {} and {} do not broadcast: sizes {} and {} differ, and neither is 1", show(a), show(b),
             show(a[d]), show(b[d]));
    }
  }
  return result;
}

Tensor spread_to(const Tensor& x, const Shape& shape) {
  const Layout from = layout_of(x);
  auto refuse = [&] { reject("the shape {} does not broadcast to {}", show(from.sizes), show(shape)); };
  const int64_t added = std::ssize(shape) - std::ssize(from.sizes);
  if (added < 0) refuse();

  Layout aligned{shape, shape, from.offset};
  bool repeats = false;
  for (int64_t d = 0; d < std::ssize(shape); ++d) {
    const Dim size = d < added ? 1 : from.sizes[d - added];
    const bool is_kept =
        known_equal(size, shape[d]) || (!known_equal(size, 1) && show(size) == show(shape[d]) && size == shape[d]);
    if (!is_kept && size != 1) refuse();
    if (!is_kept) aligned.sizes[d] = 1;
    aligned.strides[d] = is_kept && d >= added ? from.strides[d - added] : 0;
    repeats |= !is_kept;
  }
  const Tensor source = added > 0 ? view(x, ir::Op::reshape, aligned) : conform(x, aligned.sizes);
  aligned.sizes = shape;
  return repeats ? view(source, ir::Op::broadcast, aligned) : source;
}

Promoted::Promoted(std::initializer_list<Tensor> operands, DType dtype, Scalars scalars)
    : dtype_(dtype), is_weak_(std::ranges::all_of(operands, is_weak)) {
  Shape shape;
  for (const Tensor& operand : operands) shape = broadcast_shapes(shape, operand.shape());
  for (const Tensor& operand : operands) {
    const bool skips_rounding = scalars == Scalars::exact && operand.dim() == 0;
    operands_.push_back(spread_to(cast(skips_rounding ? operand : cast(operand, dtype), compute_type(dtype)), shape));
  }
}

Tensor Promoted::finish(const Tensor& result) const {
  Tensor rounded =
      result.dtype() == boolean ? result : cast(result, is_complex(result.dtype()) ? dtype_ : ir::real_type(dtype_));
  return is_weak_ ? weaken(std::move(rounded)) : rounded;
}

}  // namespace braze::frontend
