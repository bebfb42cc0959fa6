#pragma once
#include <array>
#include <complex>
#include <concepts>
#include <cstdint>
#include <ostream>
#include <string_view>
#include <type_traits>

#pragma GCC visibility push(default)
namespace braze {

/// The type of a tensor's elements.
enum class DType : uint8_t { boolean, u8, i8, i16, i32, i64, f16, bf16, f32, f64, c64, c128 };

inline constexpr DType boolean = DType::boolean, u8 = DType::u8, i8 = DType::i8, i16 = DType::i16, i32 = DType::i32,
                       i64 = DType::i64, f16 = DType::f16, bf16 = DType::bf16, f32 = DType::f32, f64 = DType::f64,
                       c64 = DType::c64, c128 = DType::c128;

constexpr std::string_view to_string(DType dtype) {
  constexpr std::array<std::string_view, 12> names{"boolean", "u8",   "i8",  "i16", "i32", "i64",
                                                   "f16",     "bf16", "f32", "f64", "c64", "c128"};
  return names.at(static_cast<size_t>(dtype));
}

/// Bytes per element.
constexpr int64_t itemsize(DType dtype) {
  constexpr std::array<int64_t, 12> sizes{1, 1, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
  return sizes.at(static_cast<size_t>(dtype));
}

constexpr bool is_floating_point(DType dtype) { return dtype == f16 || dtype == bf16 || dtype == f32 || dtype == f64; }

/// As in PyTorch, these are not floating-point.
constexpr bool is_complex(DType dtype) { return dtype == c64 || dtype == c128; }

inline std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

/// A C++ type with a dtype of its own. `f16` and `bf16` have none: reach them with `Tensor::to`.
template <class T>
concept Element =
    std::same_as<T, bool> || std::same_as<T, uint8_t> || std::signed_integral<T> || std::same_as<T, float> ||
    std::same_as<T, double> || std::same_as<T, std::complex<float>> || std::same_as<T, std::complex<double>>;

template <Element T>
inline constexpr DType dtype_of = std::same_as<T, bool>                   ? boolean
                                  : std::same_as<T, uint8_t>              ? u8
                                  : std::same_as<T, float>                ? f32
                                  : std::same_as<T, double>               ? f64
                                  : std::same_as<T, std::complex<float>>  ? c64
                                  : std::same_as<T, std::complex<double>> ? c128
                                  : sizeof(T) == 1                        ? i8
                                  : sizeof(T) == 2                        ? i16
                                  : sizeof(T) == 4                        ? i32
                                                                          : i64;

}  // namespace braze
#pragma GCC visibility pop
