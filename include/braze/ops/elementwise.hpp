// Arithmetic and bitwise operators.
#pragma once
#include "braze/tensor.hpp"

#pragma GCC visibility push(default)
namespace braze {

Tensor add(const Tensor& a, const Tensor& b, const AddOptions& options = {});
Tensor sub(const Tensor& a, const Tensor& b, const AddOptions& options = {});
Tensor mul(const Tensor& a, const Tensor& b);

enum class RoundingMode : uint8_t { none, trunc, floor };
struct DivOptions {
  RoundingMode rounding_mode = RoundingMode::none;
};
/// True division unless a rounding mode is given. An integer division by zero is an error, here and below.
Tensor div(const Tensor& a, const Tensor& b, const DivOptions& options = {});
Tensor floor_divide(const Tensor& a, const Tensor& b);
/// Has the sign of `b`.
Tensor remainder(const Tensor& a, const Tensor& b);
/// Has the sign of `a`.
Tensor fmod(const Tensor& a, const Tensor& b);
Tensor pow(const Tensor& base, const Tensor& exponent);

Tensor neg(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor square(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor trunc(const Tensor& x);
Tensor frac(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor signbit(const Tensor& x);
Tensor copysign(const Tensor& magnitude, const Tensor& sign);

struct RoundOptions {
  std::optional<int64_t> decimals{};
};
/// Halves go to the even neighbour.
Tensor round(const Tensor& x, const RoundOptions& options = {});

Tensor lerp(const Tensor& start, const Tensor& end, const Tensor& weight);
struct AddcOptions {
  Tensor value = 1;
};
/// `x + value * a * b` and `x + value * a / b`.
Tensor addcmul(const Tensor& x, const Tensor& a, const Tensor& b, const AddcOptions& options = {});
Tensor addcdiv(const Tensor& x, const Tensor& a, const Tensor& b, const AddcOptions& options = {});

Tensor bitwise_and(const Tensor& a, const Tensor& b);
Tensor bitwise_or(const Tensor& a, const Tensor& b);
Tensor bitwise_xor(const Tensor& a, const Tensor& b);
Tensor bitwise_not(const Tensor& x);
Tensor bitwise_left_shift(const Tensor& a, const Tensor& b);
Tensor bitwise_right_shift(const Tensor& a, const Tensor& b);

inline Tensor operator+(const Tensor& a, const Tensor& b) { return add(a, b); }
inline Tensor operator-(const Tensor& a, const Tensor& b) { return sub(a, b); }
inline Tensor operator*(const Tensor& a, const Tensor& b) { return mul(a, b); }
inline Tensor operator/(const Tensor& a, const Tensor& b) { return div(a, b); }
inline Tensor operator%(const Tensor& a, const Tensor& b) { return remainder(a, b); }
inline Tensor operator-(const Tensor& x) { return neg(x); }
inline Tensor operator+(const Tensor& x) { return x; }
inline Tensor operator&(const Tensor& a, const Tensor& b) { return bitwise_and(a, b); }
inline Tensor operator|(const Tensor& a, const Tensor& b) { return bitwise_or(a, b); }
inline Tensor operator^(const Tensor& a, const Tensor& b) { return bitwise_xor(a, b); }
inline Tensor operator~(const Tensor& x) { return bitwise_not(x); }
inline Tensor operator<<(const Tensor& a, const Tensor& b) { return bitwise_left_shift(a, b); }
inline Tensor operator>>(const Tensor& a, const Tensor& b) { return bitwise_right_shift(a, b); }

}  // namespace braze
#pragma GCC visibility pop
