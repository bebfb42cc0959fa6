#include <algorithm>
#include <cmath>

#include "braze/ops.hpp"
#include "frontend/ops/common/operands.hpp"
#include "frontend/tracing/own_derivative.hpp"

namespace braze {

using namespace frontend;
using ir::Op;

namespace {

Tensor number_function(Op op, const Tensor& x) {
  reject_boolean(x.dtype());
  const Promoted in{x};
  const bool is_round = ir::is_integer(x.dtype()) && !admits(describe(op).dtypes, x.dtype());
  return in.finish(is_round ? copy_of(x) : map(op, {in[0]}));
}

Tensor bitwise(Op op, const Tensor& a, const Tensor& b) {
  const Promoted in{a, b};
  if (!admits(describe(op).dtypes, in.dtype()))
    reject("is not defined for {} and {}", to_string(a.dtype()), to_string(b.dtype()));
  return in.finish(map(op, {in[0], in[1]}));
}

/// The operands of a division that stays in their own type.
Promoted dividend_and_divisor(const Tensor& a, const Tensor& b,
                              Promoted::Scalars scalars = Promoted::Scalars::rounded) {
  Promoted in({a, b}, result_type({a, b}), scalars);
  reject_boolean(in.dtype());
  reject_complex(in.dtype());
  if (ir::is_integer(in.dtype())) check(in[1], "integer division by zero");
  return in;
}

/// Where the quotient that C truncates is one above the floor.
Tensor is_rounded_up(const Tensor& remainder, const Tensor& divisor) {
  return (remainder != 0) & ((remainder < 0) != (divisor < 0));
}

/// As Python divides floats: from the exact remainder, since floor(a / b) can be off by one.
Tensor floor_divide_reals(const Tensor& a, const Tensor& b) {
  const Tensor remainder = map(Op::rem, {a, b});
  const Tensor near = (a - remainder) / b - is_rounded_up(remainder, b).to(a.dtype());
  const Tensor below = floor(near);
  const Tensor quotient = a / b;
  return where(b == 0, quotient, where(near == 0, quotient * 0, where(near - below > 0.5, below + 1, below)));
}

/// By squaring, once for each bit that the exponent could have.
Tensor integer_power(const Tensor& base, const Tensor& exponent) {
  Tensor result = ones_like(base);
  Tensor square = base;
  for (int64_t bit = 0; bit < 8 * itemsize(base.dtype()); ++bit, square = square * square) {
    result = where(((exponent >> bit) & 1) != 0, result * square, result);
  }
  // The loop has the right answer for 1 and -1, and the reciprocal of anything else truncates to 0.
  return where((exponent < 0) & (abs(base) != 1), 0, result);
}

Tensor power_by_squaring(const Tensor& base, int64_t exponent) {
  if (exponent <= 1) return exponent == 0 ? ones_like(base) : copy_of(base);
  const Tensor half = power_by_squaring(base * base, exponent / 2);
  return exponent % 2 == 0 ? half : half * base;
}

Tensor power_of_integers(const Tensor& base, const Tensor& exponent, const Tensor& number) {
  const std::optional<Dim> size = known_size(number);
  if (size && *size < 0) reject("an integer cannot be raised to the negative power {}", show(*size));
  if (!size) check(number >= 0, "an integer cannot be raised to a negative power");
  const std::optional<ir::Scalar> known = known_number(number);
  return known ? power_by_squaring(base, known->integer()) : integer_power(base, exponent);
}

/// The exponents for which PyTorch multiplies or takes a root, where `pow` would differ at -0, -inf or an overflow.
constexpr std::array simple_exponents{0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 3.0};

Tensor simple_power(const Tensor& base, double exponent) {
  if (exponent < 0) return reciprocal(simple_power(base, -exponent));
  return exponent == 0.5 ? sqrt(base) : power_by_squaring(base, static_cast<int64_t>(exponent));
}

/// `exponent` is `number`, rounded and broadcast. A number that comes at run time takes the way that a constant would.
Tensor power_of_floats(const Tensor& base, const Tensor& exponent, const Tensor& number) {
  const std::optional<ir::Scalar> known = known_number(number);
  if (known && known->real() == 0) return ones_like(base);
  const bool is_simple = known && std::ranges::count(simple_exponents, known->real()) > 0;
  Tensor power = is_simple ? simple_power(base, known->real()) : map(Op::pow, {base, exponent});
  if (known) {
    return with_derivative(power, {base, exponent},
                           [e = known->real()](const Tensor& g, const Tensors& in, const Tensor&) {
                             return Tensors{g * conj(in[1] * power_of_floats(in[0], in[1] - 1, e - 1))};
                           });
  }
  const Tensor wide = cast(number, widest_of_kind(number.dtype()));
  for (const double each : simple_exponents) power = where(wide == each, simple_power(base, each), power);
  return with_derivative(power, {base, exponent, wide}, [](const Tensor& g, const Tensors& in, const Tensor& y) {
    const Tensor slope = in[1] * power_of_floats(where(in[1] == 0, 1, in[0]), in[1] - 1, in[2] - 1);
    return Tensors{where(in[1] == 0, 0, g * conj(slope)),
                   g * conj(y * log(where((in[0] == 0) & (real(in[1]) >= 0), 1, in[0])))};
  });
}

}  // namespace

Tensor add(const Tensor& a, const Tensor& b, const AddOptions& options) {
  BRAZE_OPERATOR(add, a, b, options);
  const Promoted in{a, b};
  return in.finish(map(in.dtype() == boolean ? Op::bit_or : Op::add, {in[0], scaled(in[1], options.alpha)}));
}

Tensor sub(const Tensor& a, const Tensor& b, const AddOptions& options) {
  BRAZE_OPERATOR(sub, a, b, options);
  reject_boolean(a.dtype());
  reject_boolean(b.dtype());
  const Promoted in{a, b};
  return in.finish(map(Op::sub, {in[0], scaled(in[1], options.alpha)}));
}

Tensor mul(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(mul, a, b);
  const Promoted in({a, b}, result_type({a, b}), Promoted::Scalars::exact);
  return in.finish(map(in.dtype() == boolean ? Op::bit_and : Op::mul, {in[0], in[1]}));
}

Tensor div(const Tensor& a, const Tensor& b, const DivOptions& options) {
  BRAZE_OPERATOR(div, a, b, options);
  if (options.rounding_mode == RoundingMode::floor) return floor_divide(a, b);
  if (options.rounding_mode == RoundingMode::trunc) {
    const Promoted in = dividend_and_divisor(a, b, Promoted::Scalars::exact);
    const Tensor quotient = map(Op::div, {in[0], in[1]});
    return b.dim() == 0 ? in.finish(trunc(quotient)) : trunc(in.finish(quotient));
  }
  const Promoted in({a, b}, inexact_result_type({a, b}), Promoted::Scalars::exact);
  return in.finish(map(Op::div, {in[0], in[1]}));
}

Tensor floor_divide(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(floor_divide, a, b);
  const Promoted in = dividend_and_divisor(a, b, Promoted::Scalars::exact);
  if (is_floating_point(in.dtype())) return in.finish(floor_divide_reals(in[0], in[1]));
  const Tensor quotient = map(Op::div, {in[0], in[1]});
  return in.finish(quotient - is_rounded_up(in[0] - quotient * in[1], in[1]).to(in.dtype()));
}

Tensor remainder(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(remainder, a, b);
  const Promoted in = dividend_and_divisor(a, b);
  const Tensor truncated = map(Op::rem, {in[0], in[1]});
  return in.finish(where(is_rounded_up(truncated, in[1]), truncated + in[1], truncated));
}

Tensor fmod(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(fmod, a, b);
  const Promoted in = dividend_and_divisor(a, b);
  return in.finish(map(Op::rem, {in[0], in[1]}));
}

Tensor pow(const Tensor& base, const Tensor& exponent) {
  BRAZE_DIRECT_OPERATOR(pow, base, exponent);
  const Promoted in{base, exponent};
  reject_boolean(in.dtype());
  const bool is_float = ir::is_inexact(in.dtype());
  if (!is_weak(exponent)) return in.finish(is_float ? map(Op::pow, {in[0], in[1]}) : integer_power(in[0], in[1]));
  require_numbers_fit({exponent}, in.dtype());
  return in.finish(is_float ? power_of_floats(in[0], in[1], exponent) : power_of_integers(in[0], in[1], exponent));
}

Tensor neg(const Tensor& x) {
  BRAZE_OPERATOR(neg, x);
  return number_function(Op::neg, x);
}

Tensor abs(const Tensor& x) {
  BRAZE_OPERATOR(abs, x);
  return number_function(Op::abs, x);
}

Tensor floor(const Tensor& x) {
  BRAZE_OPERATOR(floor, x);
  return number_function(Op::floor, x);
}

Tensor ceil(const Tensor& x) {
  BRAZE_OPERATOR(ceil, x);
  return number_function(Op::ceil, x);
}

Tensor trunc(const Tensor& x) {
  BRAZE_OPERATOR(trunc, x);
  return number_function(Op::trunc, x);
}

Tensor round(const Tensor& x, const RoundOptions& options) {
  BRAZE_OPERATOR(round, x, options);
  if (!options.decimals) return number_function(Op::round, x);
  require_floating_point(x);
  const Promoted in{x};
  const double scale = std::pow(10, std::abs(static_cast<double>(*options.decimals)));
  return in.finish(*options.decimals < 0 ? round(in[0] / scale) * scale : round(in[0] * scale) / scale);
}

Tensor frac(const Tensor& x) {
  BRAZE_OPERATOR(frac, x);
  require_floating_point(x);
  return x - trunc(x);
}

Tensor sign(const Tensor& x) {
  BRAZE_OPERATOR(sign, x);
  if (x.dtype() == boolean) return clone(x);
  const Promoted in{x};
  return in.finish(cast(in[0] > 0, in[0].dtype()) - cast(in[0] < 0, in[0].dtype()));
}

Tensor signbit(const Tensor& x) {
  BRAZE_OPERATOR(signbit, x);
  return (is_floating_point(x.dtype()) ? copysign(1, x) : x) < 0;
}

Tensor copysign(const Tensor& magnitude, const Tensor& sign) {
  BRAZE_OPERATOR(copysign, magnitude, sign);
  return real_formula([](const Tensor& a, const Tensor& b) { return map(Op::copysign, {a, b}); }, magnitude, sign);
}

Tensor lerp(const Tensor& start, const Tensor& end, const Tensor& weight) {
  BRAZE_OPERATOR(lerp, start, end, weight);
  require_inexact(start);
  if (!is_weak(end)) require_dtype(end, "end", start.dtype());
  if (weight.dim() > 0) require_dtype(weight, "weight", start.dtype());
  const Promoted in({start, end, weight}, start.dtype(), Promoted::Scalars::exact);
  // From the nearer end, so that both are exact.
  const Tensor is_near_start = abs(in[2]) < 0.5;
  return in.finish(where(is_near_start, in[0], in[1]) + where(is_near_start, in[2], in[2] - 1) * (in[1] - in[0]));
}

Tensor addcmul(const Tensor& x, const Tensor& a, const Tensor& b, const AddcOptions& options) {
  BRAZE_OPERATOR(addcmul, x, a, b, options);
  const Promoted in({x, a, b, options.value}, result_type({x, a, b}), Promoted::Scalars::exact);
  reject_boolean(in.dtype());
  require_numbers_fit({options.value}, compute_type(in.dtype()));
  return in.finish(in[0] + in[3] * in[1] * in[2]);
}

Tensor addcdiv(const Tensor& x, const Tensor& a, const Tensor& b, const AddcOptions& options) {
  BRAZE_OPERATOR(addcdiv, x, a, b, options);
  if (!ir::is_inexact(a.dtype())) require_inexact(b);
  const Promoted in({x, a, b, options.value}, result_type({x, a, b}), Promoted::Scalars::exact);
  return in.finish(in[0] + in[3] * in[1] / in[2]);
}

Tensor square(const Tensor& x) {
  BRAZE_OPERATOR(square, x);
  const Promoted in({x}, x.dtype() == boolean ? i64 : x.dtype());
  return in.finish(map(Op::mul, {in[0], in[0]}));
}

Tensor bitwise_and(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(bitwise_and, a, b);
  return bitwise(Op::bit_and, a, b);
}

Tensor bitwise_or(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(bitwise_or, a, b);
  return bitwise(Op::bit_or, a, b);
}

Tensor bitwise_xor(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(bitwise_xor, a, b);
  return bitwise(Op::bit_xor, a, b);
}

Tensor bitwise_left_shift(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(bitwise_left_shift, a, b);
  return bitwise(Op::shift_left, a, b);
}

Tensor bitwise_right_shift(const Tensor& a, const Tensor& b) {
  BRAZE_OPERATOR(bitwise_right_shift, a, b);
  return bitwise(Op::shift_right, a, b);
}

Tensor bitwise_not(const Tensor& x) {
  BRAZE_OPERATOR(bitwise_not, x);
  if (ir::is_inexact(x.dtype())) reject("is not defined for {}", to_string(x.dtype()));
  return x ^ (x.dtype() == boolean ? Tensor(true) : Tensor(-1));
}

}  // namespace braze
