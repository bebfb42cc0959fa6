#include "ir/graph/scalar.hpp"

#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "support/diagnostics.hpp"

namespace braze::ir {
namespace {

static_assert(std::endian::native == std::endian::little, "narrow elements are taken to be the low bytes");

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double quiet_nan = std::numeric_limits<double>::quiet_NaN();

struct HalfFormat {
  int fraction_bits;
  int exponent_bias;

  static HalfFormat of(DType dtype) { return dtype == f16 ? HalfFormat{10, 15} : HalfFormat{7, 127}; }
  unsigned infinity_bits() const { return (2U * exponent_bias + 1) << fraction_bits; }

  uint16_t encode(float value) const {
    const unsigned sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isnan(value)) return sign | infinity_bits() | 1U << (fraction_bits - 1);
    if (std::isinf(value)) return sign | infinity_bits();
    const int exponent = value == 0 ? 1 - exponent_bias : std::max(std::ilogb(value), 1 - exponent_bias);
    // The leading one of the significand, or a carry out of it, lands in the exponent field.
    const auto significand =
        static_cast<unsigned>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
    const unsigned magnitude = (static_cast<unsigned>(exponent + exponent_bias - 1) << fraction_bits) + significand;
    return sign | std::min(magnitude, infinity_bits());
  }

  double decode(uint16_t bits) const {
    const unsigned magnitude = bits & 0x7fffU;
    if (magnitude > infinity_bits()) return bits == magnitude ? quiet_nan : -quiet_nan;
    const int field = static_cast<int>(magnitude >> fraction_bits);
    const unsigned significand = (magnitude & ((1U << fraction_bits) - 1)) | (field > 0 ? 1U << fraction_bits : 0);
    const double value = magnitude == infinity_bits()
                             ? infinity
                             : std::ldexp(significand, std::max(field, 1) - exponent_bias - fraction_bits);
    return bits == magnitude ? value : -value;
  }
};

int64_t wrap(int64_t value, DType dtype) {
  switch (dtype) {
    case boolean: return value != 0 ? 1 : 0;
    case u8: return static_cast<uint8_t>(value);
    case i8: return static_cast<int8_t>(value);
    case i16: return static_cast<int16_t>(value);
    case i32: return static_cast<int32_t>(value);
    default: return value;
  }
}

/// As PyTorch on x86: NaN and values out of range give the lowest i32 or i64, which narrower types then wrap.
int64_t truncate(double value, DType dtype) {
  const double limit = dtype == i64 ? 0x1p63 : 0x1p31;
  return static_cast<int64_t>(std::abs(value) < limit ? value : -limit);
}

template <class T>
bool compare(Op op, T a, T b) {
  switch (op) {
    case Op::eq: return a == b;
    case Op::ne: return a != b;
    case Op::lt: return a < b;
    default: return a <= b;
  }
}

double log_gamma(double a) {
  int sign = 0;
  return lgamma_r(a, &sign);  // std::lgamma writes the sign to a global
}

double log_add_exp(double a, double b) {
  return a == b ? a + std::numbers::ln2 : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

uint64_t philox(uint64_t key, uint64_t stream, uint64_t position) {
  auto low = [](uint64_t x) { return static_cast<uint32_t>(x); };
  auto high = [](uint64_t x) { return static_cast<uint32_t>(x >> 32); };
  std::array counter{low(position), high(position), low(stream), high(stream)};
  for (uint32_t round = 0; round < philox_rounds; ++round) {
    const uint64_t first = uint64_t{philox_multipliers[0]} * counter[0];
    const uint64_t second = uint64_t{philox_multipliers[1]} * counter[2];
    counter = {high(second) ^ counter[1] ^ (low(key) + round * philox_key_steps[0]), low(second),
               high(first) ^ counter[3] ^ (high(key) + round * philox_key_steps[1]), low(first)};
  }
  return uint64_t{counter[1]} << 32 | counter[0];
}

// For f32 this rounds twice, which is exact for the basic operations, since a double has over twice the digits.
double apply_real(Op op, double a, double b, double c, DType dtype) {
  switch (op) {
    case Op::neg: return -a;
    case Op::abs: return std::abs(a);
    case Op::floor: return std::floor(a);
    case Op::ceil: return std::ceil(a);
    case Op::trunc: return std::trunc(a);
    case Op::round: return std::nearbyint(a);
    case Op::sqrt: return std::sqrt(a);
    case Op::exp: return std::exp(a);
    case Op::expm1: return std::expm1(a);
    case Op::log: return std::log(a);
    case Op::log1p: return std::log1p(a);
    case Op::log2: return std::log2(a);
    case Op::log10: return std::log10(a);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::tanh: return std::tanh(a);
    case Op::erf: return std::erf(a);
    case Op::erfc: return std::erfc(a);
    case Op::lgamma: return log_gamma(a);
    case Op::sigmoid: return a < 0 ? std::exp(a) / (1 + std::exp(a)) : 1 / (1 + std::exp(-a));
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::div: return a / b;
    case Op::rem: return std::fmod(a, b);
    case Op::pow: return std::pow(a, b);
    case Op::atan2: return std::atan2(a, b);
    case Op::copysign: return std::copysign(a, b);
    case Op::logaddexp: return log_add_exp(a, b);
    case Op::max: return std::isnan(a) || a > b ? a : b;
    case Op::min: return std::isnan(a) || a < b ? a : b;
    case Op::fma:
      if (dtype == f64) return std::fma(a, b, c);
      return std::fma(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c));
    default: support::internal_error("a primitive has no floating-point meaning");
  }
}

uint64_t apply_integer(Op op, int64_t a, int64_t b, DType dtype) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const bool shifts_all_out = b < 0 || b >= 8 * itemsize(dtype);
  switch (op) {
    case Op::neg: return -x;
    case Op::abs: return a < 0 ? -x : x;
    case Op::add: return x + y;
    case Op::sub: return x - y;
    case Op::mul: return x * y;
    case Op::div:
      if (b == -1) return -x;
      return b == 0 ? 0 : a / b;
    case Op::rem: return b == 0 || b == -1 ? 0 : a % b;
    case Op::max: return std::max(a, b);
    case Op::min: return std::min(a, b);
    case Op::bit_and: return x & y;
    case Op::bit_or: return x | y;
    case Op::bit_xor: return x ^ y;
    case Op::shift_left: return shifts_all_out ? 0 : x << y;
    case Op::shift_right: return a >> (shifts_all_out ? 63 : b);
    default: support::internal_error("a primitive has no integer meaning");
  }
}

}  // namespace

Scalar Scalar::from_integer(int64_t value, DType dtype) {
  if (!is_inexact(dtype)) return {dtype, wrap(value, dtype)};
  return from_real(real_type(dtype) == f64 ? static_cast<double>(value) : static_cast<float>(value), dtype);
}

Scalar Scalar::from_real(double value, DType dtype) {
  if (dtype == boolean) return {dtype, value != 0 ? 1 : 0};
  if (is_integer(dtype)) return {dtype, wrap(truncate(value, dtype), dtype)};
  if (real_type(dtype) != f64) value = static_cast<float>(value);
  if (is_half(dtype)) value = HalfFormat::of(dtype).decode(HalfFormat::of(dtype).encode(static_cast<float>(value)));
  return {dtype, std::bit_cast<int64_t>(std::isnan(value) ? std::copysign(quiet_nan, value) : value)};
}

Scalar Scalar::load(const void* address, DType dtype) {
  support::ensure(!is_complex(dtype), "a complex number is loaded by its parts");
  int64_t bits = 0;
  std::memcpy(&bits, address, itemsize(dtype));
  if (dtype == f64) return from_real(std::bit_cast<double>(bits), dtype);
  if (dtype == f32) return from_real(std::bit_cast<float>(static_cast<uint32_t>(bits)), dtype);
  if (is_half(dtype)) return from_real(HalfFormat::of(dtype).decode(static_cast<uint16_t>(bits)), dtype);
  return from_integer(bits, dtype);
}

uint64_t Scalar::stored_bits() const {
  if (is_complex(dtype_)) return to(real_type(dtype_)).stored_bits();
  if (dtype_ == f32) return std::bit_cast<uint32_t>(static_cast<float>(real()));
  if (is_half(dtype_)) return HalfFormat::of(dtype_).encode(static_cast<float>(real()));
  return static_cast<uint64_t>(bits_) & (~uint64_t{0} >> (64 - 8 * itemsize(dtype_)));
}

void Scalar::store(void* address) const {
  support::ensure(!is_complex(dtype_), "a complex number is stored by its parts");
  const uint64_t bits = stored_bits();
  std::memcpy(address, &bits, itemsize(dtype_));
}

double Scalar::real() const { return is_inexact(dtype_) ? std::bit_cast<double>(bits_) : static_cast<double>(bits_); }

Scalar Scalar::to(DType dtype) const {
  return is_inexact(dtype_) ? from_real(real(), dtype) : from_integer(bits_, dtype);
}

Scalar apply(Op op, std::span<const Scalar> operands, DType dtype) {
  const Scalar a = operands.front();
  if (op == Op::cast) return a.to(dtype);
  if (op == Op::select) return operands[a.integer() != 0 ? 1 : 2];
  const Scalar b = operands[operands.size() > 1 ? 1 : 0];
  if (op == Op::philox)
    return Scalar::from_integer(static_cast<int64_t>(philox(a.integer(), b.integer(), operands[2].integer())), i64);
  const bool real = is_floating_point(a.dtype());
  if (category(op) == Category::comparison) {
    const bool holds = real ? compare(op, a.real(), b.real()) : compare(op, a.integer(), b.integer());
    return Scalar::from_integer(holds ? 1 : 0, boolean);
  }
  if (real) return Scalar::from_real(apply_real(op, a.real(), b.real(), operands.back().real(), dtype), dtype);
  return Scalar::from_integer(static_cast<int64_t>(apply_integer(op, a.integer(), b.integer(), dtype)), dtype);
}

Scalar combine(Combine how, Scalar old, Scalar value) {
  return how == Combine::set ? value : apply(to_op(how), std::array{old, value}, old.dtype());
}

Scalar identity(Combine how, DType dtype) {
  if (how == Combine::logaddexp) return Scalar::from_real(-infinity, dtype);
  if (how != Combine::max && how != Combine::min) return Scalar::from_integer(how == Combine::mul ? 1 : 0, dtype);
  if (is_floating_point(dtype)) return Scalar::from_real(how == Combine::max ? -infinity : infinity, dtype);
  if (dtype == boolean || dtype == u8) return Scalar::from_integer(how == Combine::max ? 0 : -1, dtype);
  const int64_t highest = std::numeric_limits<int64_t>::max() >> (64 - 8 * itemsize(dtype));
  return Scalar::from_integer(how == Combine::max ? ~highest : highest, dtype);
}

std::string to_string(Scalar scalar) {
  if (!is_inexact(scalar.dtype())) return std::to_string(scalar.integer());
  if (real_type(scalar.dtype()) == f64) return fmt::format("{}", scalar.real());
  return fmt::format("{}", static_cast<float>(scalar.real()));
}

std::optional<Scalar> parse_scalar(std::string_view text, DType dtype) {
  auto read = [&](auto& number) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    return error == std::errc() && end == text.end();
  };
  if (double wide = 0; real_type(dtype) == f64 && read(wide)) return Scalar::from_real(wide, dtype);
  if (float real = 0; is_inexact(dtype) && read(real)) return Scalar::from_real(real, dtype);
  int64_t whole = 0;
  if (is_inexact(dtype) || !read(whole) || Scalar::from_integer(whole, dtype).integer() != whole) return std::nullopt;
  return Scalar::from_integer(whole, dtype);
}

}  // namespace braze::ir
