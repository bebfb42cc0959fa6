// The polynomials are minimax fits in f32 coefficients, made with Sollya's fpminimax on the intervals named.
// `scripts/check-math` measures each function on every f32.
#include "codegen/cpu/math.hpp"

#include <cmath>
#include <limits>
#include <numbers>
#include <optional>

namespace braze::codegen::cpu {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr int fraction_bits = 23;
constexpr int exponent_bias = 127;
constexpr double sign_bit = std::numeric_limits<int32_t>::min();
// Adding this rounds a small number to an integer, and leaves that integer in the low bits of the sum.
constexpr double rounder = 0x1.8p23;

constexpr double log2_e = std::numbers::log2e_v<float>;
constexpr double ln2_high = std::numbers::ln2_v<float>;
constexpr double ln2_low = std::numbers::ln2 - ln2_high;

Lanes fma(const Lanes& a, double b, const Lanes& c) { return fma(a, a.constant(b), c); }
Lanes fma(const Lanes& a, double b, double c) { return fma(a, b, a.constant(c)); }
Lanes abs(const Lanes& x) { return intrinsic("llvm.fabs", {x}); }
Lanes sign_of(const Lanes& x) { return bitcast(x, i32) & sign_bit; }
Lanes flip_sign(const Lanes& x, const Lanes& sign) { return bitcast(bitcast(x, i32) ^ sign, f32); }
// These let NaN through.
Lanes at_most(const Lanes& x, double limit) { return select(x > limit, x.constant(limit), x); }
Lanes at_least(const Lanes& x, double limit) { return select(x < limit, x.constant(limit), x); }

Lanes is_anywhere(const Lanes& mask) {
  return fold(any_lane(mask), [](const Lanes& p, const Lanes& q) { return p | q; });
}

/// Coefficients from the constant one up.
Lanes polynomial(const Lanes& x, std::initializer_list<double> coefficients) {
  auto coefficient = std::rbegin(coefficients);
  Lanes sum = x.constant(*coefficient);
  while (++coefficient != std::rend(coefficients)) sum = fma(sum, x, x.constant(*coefficient));
  return sum;
}

/// 2^n, from a float whose low bits are n plus the exponent's bias.
Lanes power_of_two(const Lanes& biased) { return bitcast(bitcast(biased, i32) << fraction_bits, f32); }

/// x - n ln 2
Lanes reduce_by_ln2(const Lanes& x, const Lanes& n) { return fma(n, -ln2_low, fma(n, -ln2_high, x)); }

/// Calls SLEEF a register at a time. A scalar goes through the vector routine too, for the same bits.
Lanes call_sleef(std::string_view function, const Lanes& x, const Lanes* y = nullptr) {
  Builder& builder = *x.builder;
  const int lanes = builder.target().register_bytes() / static_cast<int>(itemsize(x.dtype));
  const int tenths_of_ulp = function == "erfc" ? 15 : 10;  // the best that it has
  const std::string name = fmt::format("Sleef_{}{}{}_u{}", function, x.dtype == f32 ? 'f' : 'd', lanes, tenths_of_ulp);
  return builder.map(x.dtype, {x, y != nullptr ? *y : x}, [&](const Operands& both, LLVMTypeRef type) {
    const int width = LLVMGetTypeKind(type) == LLVMVectorTypeKind ? builder.width() : 1;
    LLVMValueRef result = nullptr;
    for (int first = 0; first < width; first += lanes) {
      Operands pieces;
      for (LLVMValueRef operand : std::span(both).first(y != nullptr ? 2 : 1)) {
        LLVMValueRef whole = builder.splat(operand);
        pieces.push_back(builder.shuffle(whole, whole, lanes, [&](int lane) { return (first + lane) % width; }));
      }
      LLVMValueRef piece = builder.call(name, LLVMTypeOf(pieces[0]), pieces);
      if (width == 1) return LLVMBuildExtractElement(builder.get(), piece, builder.word(0), "");
      piece = builder.shuffle(piece, piece, width, [&](int lane) { return lane % lanes; });
      result = first == 0 ? piece : builder.shuffle(result, piece, width, [&](int lane) {
        return lane < first ? lane : width + lane;
      });
    }
    return result;
  });
}

/// Takes the lanes where SLEEF may be wrong from the C library, one at a time.
Lanes repaired(const Lanes& result, const Lanes& is_doubtful, const std::string& function,
               std::span<const Lanes> operands) {
  Builder& builder = *result.builder;
  auto call_libm = [&](Operands scalars) {
    if (function == "lgamma")
      scalars.push_back(builder.allocate(builder.type(i32)));  // for the sign, or a global gets it
    const std::string name = function + (result.dtype == f32 ? "f" : "") + (function == "lgamma" ? "_r" : "");
    return builder.call(name, builder.type(result.dtype), scalars);
  };
  auto by_lane = [&](const Operands& both, LLVMTypeRef type) {
    if (LLVMGetTypeKind(type) != LLVMVectorTypeKind)
      return call_libm({both.begin(), both.begin() + std::ssize(operands)});
    LLVMValueRef whole = both[0];
    for (int lane = 0; lane < builder.width(); ++lane) {
      Operands scalars;
      for (LLVMValueRef operand : std::span(both).first(operands.size()))
        scalars.push_back(LLVMBuildExtractElement(builder.get(), operand, builder.word(lane), ""));
      whole = LLVMBuildInsertElement(builder.get(), whole, call_libm(scalars), builder.word(lane), "");
    }
    return whole;
  };
  const Variable best(result);
  builder.rarely(is_anywhere(is_doubtful), [&] {
    best.set(select(is_doubtful, builder.map(result.dtype, {operands.front(), operands.back()}, by_lane), result));
  });
  return best.get();
}

/// exp(x) for x in [-104, 89], which reaches from 0 to infinity.
Lanes exp_in_range(const Lanes& x) {
  const Lanes rounded = fma(x, log2_e, rounder + 2 * exponent_bias);
  const Lanes r = reduce_by_ln2(x, rounded - (rounder + 2 * exponent_bias));
  // On [-ln 2 / 2, ln 2 / 2].
  const Lanes p = polynomial(r, {1, 1, 0x1.fffffap-2, 0x1.555492p-3, 0x1.555a26p-5, 0x1.123988p-7, 0x1.694cd2p-10});
  // 2^n is out of range at both ends, so it is applied in two halves. Only the second can round.
  const Lanes half = fma(x, log2_e / 2, rounder + exponent_bias);
  return p * power_of_two(half) * power_of_two(bitcast(rounded, i32) - bitcast(half, i32));
}

constexpr double exp_underflow = -104;
constexpr double exp_overflow = 89;

Lanes exp(const Lanes& x) { return exp_in_range(at_most(at_least(x, exp_underflow), exp_overflow)); }

/// Through exp(-|x|), which cannot overflow and keeps the tiny results of very negative x.
Lanes sigmoid(const Lanes& x) {
  const Lanes e = x.dtype == f32 ? exp_in_range(at_least(-abs(x), exp_underflow)) : call_sleef("exp", -abs(x));
  return select(x < 0, e, x.constant(1)) / (e + 1);
}

/// m / (m + 2) with m = exp(2|x|) - 1, which has no cancellation near 0.
Lanes tanh(const Lanes& x) {
  constexpr double rounds_to_one = 10;
  const Lanes doubled = at_most(abs(x), rounds_to_one) * 2;
  const Lanes rounded = fma(doubled, log2_e, rounder + exponent_bias);
  const Lanes r = reduce_by_ln2(doubled, rounded - (rounder + exponent_bias));
  // exp(r) - 1 on [-ln 2 / 2, ln 2 / 2].
  const Lanes q =
      fma(r * r, polynomial(r, {0x1.fffffep-2, 0x1.5554bp-3, 0x1.555716p-5, 0x1.12279ep-7, 0x1.6b7376p-10}), r);
  const Lanes scale = power_of_two(rounded);
  const Lanes m = fma(scale, q, scale - 1);
  return flip_sign(m / (m + 2), sign_of(x));
}

/// For a positive, finite x: e and m in x = 2^e m, with m in [1 / sqrt 2, sqrt 2].
std::pair<Lanes, Lanes> exponent_and_significand(const Lanes& x) {
  constexpr double root_half_bits = 0x3f3504f3;
  const Lanes is_subnormal = x < std::numeric_limits<float>::min();
  const Lanes shifted = bitcast(select(is_subnormal, x * 0x1p23, x), i32) - root_half_bits;
  const Lanes e =
      convert(LLVMSIToFP, shifted >> fraction_bits, f32) - select(is_subnormal, x.constant(23), x.constant(0));
  return {e, bitcast((shifted & ((1 << fraction_bits) - 1)) + root_half_bits, f32)};
}

Lanes log(const Lanes& x) {
  const auto [e, m] = exponent_and_significand(x);
  const Lanes f = m - 1;
  const Lanes p = polynomial(f, {-0x1.fffffap-2, 0x1.5556f4p-2, -0x1.0004bp-2, 0x1.98d2aap-3, -0x1.535a14p-3,
                                 0x1.31837ep-3, -0x1.251642p-3, 0x1.65f522p-4});
  const Lanes finite = fma(e, ln2_high, fma(f * f, p, f));
  const Lanes not_positive =
      select(equal(x, x.constant(0)), x.constant(-infinity), x.constant(std::numeric_limits<double>::quiet_NaN()));
  return select(x > 0, select(x < infinity, finite, x), not_positive);
}

Lanes to_f64(const Lanes& x) { return convert(LLVMFPExt, x, f64); }

/// If all lanes have the same whole number, and a few multiplications reach it.
std::optional<int> small_whole_constant(const Lanes& y) {
  constexpr double largest = 64;
  if (y.parts.size() != 1 || LLVMIsAConstantFP(y.part(0)) == nullptr) return std::nullopt;
  LLVMBool loses = 0;
  const double value = LLVMConstRealGetDouble(y.part(0), &loses);
  return value == std::floor(value) && std::abs(value) <= largest ? std::optional(static_cast<int>(value))
                                                                  : std::nullopt;
}

Lanes power_by_squaring(const Lanes& x, int n) {
  if (n < 0) return x.constant(1) / power_by_squaring(x, -n);
  if (n <= 1) return n == 0 ? x.constant(1) : x;
  const Lanes half = power_by_squaring(x * x, n / 2);
  return n % 2 == 0 ? half : half * x;
}

/// 2^(y log2 x) for an x with no sign, by Taylor's series for both, in f64.
Lanes power_of_magnitude(const Lanes& x, const Lanes& y) {
  constexpr double wide_rounder =
      0x1.8p52 + 1023;  // a sum with this ends in the biased exponent of the nearest whole number
  constexpr double out_of_range = 200;
  const auto [e, m] = exponent_and_significand(x);
  const Lanes whole = select(equal(x, x.constant(0)), x.constant(-infinity), select(x < infinity, e, x));
  const Lanes s = (to_f64(m) - 1) / (to_f64(m) + 1);
  const Lanes atanh = s * polynomial(s * s, {1, 1. / 3, 1. / 5, 1. / 7, 1. / 9, 1. / 11, 1. / 13, 1. / 15});
  const Lanes t =
      at_most(at_least(fma(atanh, 2 / std::numbers::ln2, to_f64(whole)) * to_f64(y), -out_of_range), out_of_range);
  const Lanes rounded = t + wide_rounder;
  const Lanes rest =
      polynomial((t - (rounded - wide_rounder)) * std::numbers::ln2,
                 {1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880, 1. / 3628800});
  return convert(LLVMFPTrunc, rest * bitcast(bitcast(rounded, i64) << 52, f64), f32);
}

/// With a constant exponent, LLVM drops the cases that it rules out.
Lanes pow(const Lanes& x, const Lanes& y) {
  if (const std::optional<int> n = small_whole_constant(y))
    return convert(LLVMFPTrunc, power_by_squaring(to_f64(x), *n), f32);
  auto is_whole = [](const Lanes& v) { return equal(v, intrinsic("llvm.floor", {v})); };
  const Lanes one = x.constant(1);
  const Lanes is_one =
      equal(y, y.constant(0)) | equal(x, one) | (equal(abs(x), one) & equal(abs(y), y.constant(infinity)));
  const Lanes magnitude = select(is_one, one, power_of_magnitude(abs(x), y));
  const Lanes of_negative = select(is_whole(y * 0.5), magnitude, flip_sign(magnitude, sign_of(x)));
  const Lanes is_complex = (x < 0) & (x > -infinity);
  return select(is_whole(y), of_negative,
                select(is_complex, x.constant(std::numeric_limits<double>::quiet_NaN()), magnitude));
}

/// 1 - 2^t with t = log2(erfc |x|). As in tanh, taking 2^r - 1 as a whole leaves no cancellation near 0.
Lanes erf(const Lanes& x) {
  constexpr double rounds_to_one = 4;
  const Lanes a = at_most(abs(x), rounds_to_one);
  // t / a on [0, 3.93], weighted by its effect on the result.
  const Lanes slope = polynomial(a, {-0x1.a0be84p0, -0x1.d63ec2p-1, -0x1.2fac26p-3, 0x1.c4bf7p-6, 0x1.e066a2p-13,
                                     -0x1.3af7a8p-9, 0x1.de2ad6p-11, -0x1.636dcep-13, 0x1.bf478ep-17});
  const Lanes rounded = fma(a, slope, a.constant(rounder + exponent_bias));
  const Lanes r = fma(a, slope, a.constant(rounder + exponent_bias) - rounded);
  // (2^r - 1) / r on [-1/2, 1/2].
  const Lanes p =
      polynomial(r, {0x1.62e43p-1, 0x1.ebfbdep-3, 0x1.c6af9ep-5, 0x1.3b2c58p-7, 0x1.5ef4a4p-10, 0x1.42792ap-13});
  const Lanes scale = power_of_two(rounded);
  return flip_sign(fma(-(scale * r), p, a.constant(1) - scale), sign_of(x));
}

Lanes sin_or_cos(const Lanes& x, bool is_sine) {
  // |x| = n pi/2 + r, with pi/2 in three parts. The cosine is the sine one quadrant on.
  const Lanes a = abs(x);
  const Lanes rounded = fma(a, 0x1.45f306p-1, rounder);
  const Lanes n = rounded - rounder;
  const Lanes r = fma(n, 0x1.ee59dap-50, fma(n, 0x1.777a5cp-25, fma(n, -0x1.921fb6p0, a)));
  const Lanes square = r * r;
  // On [0, 0.81], a little past pi/4, as n may be rounded the wrong way.
  const Lanes sine = fma(r * square, polynomial(square, {-0x1.555542p-3, 0x1.1105fap-7, -0x1.98d742p-13}), r);
  const Lanes cosine = polynomial(square, {1, -0x1p-1, 0x1.555548p-5, -0x1.6c0aecp-10, 0x1.998d66p-16});
  const Lanes quadrant = bitcast(rounded, i32) + (is_sine ? 0 : 1);
  const Lanes sign = (quadrant << 30) & sign_bit;
  const Variable result(flip_sign(select((quadrant << 31) < 0, cosine, sine), is_sine ? sign ^ sign_of(x) : sign));

  // Beyond this, three parts of pi are too few, and SLEEF has the table for more.
  constexpr double largest_reduced = 0x1p17;
  const Lanes is_huge = a > largest_reduced;
  x.builder->rarely(is_anywhere(is_huge),
                    [&] { result.set(select(is_huge, call_sleef(is_sine ? "sin" : "cos", x), result.get())); });
  return result.get();
}

/// SLEEF's overflows in the last few binades, and loses the least subnormal.
Lanes log1p(const Lanes& x) {
  constexpr int shift = 32;
  const Lanes is_huge = x > 0x1p100;
  const Lanes result = call_sleef("log1p", select(is_huge, x * std::exp2(-shift), x));
  return select(is_huge, result + shift * std::numbers::ln2, select(abs(x) < 0x1p-100, x, result));
}

/// Equal operands have no distance, even if they are infinite.
Lanes log_add_exp(const Lanes& a, const Lanes& b) {
  const Lanes below = select(equal(a, b), a.constant(0), -abs(a - b));
  return select(a < b, b, a) + call_sleef("log1p", a.dtype == f32 ? exp(below) : call_sleef("exp", below));
}

/// SLEEF overflows a little early, and its `lgamma` has no relative precision around the negative roots.
std::optional<Lanes> weak_spots(ir::Op op, const Lanes& x, const Lanes& result) {
  constexpr double past_overflow = 709.79;  // log(DBL_MAX) is 709.783
  auto overflows = [&] { return equal(abs(result), result.constant(infinity)); };
  if (op == ir::Op::exp) return overflows() & (x < past_overflow);
  if (op == ir::Op::pow && x.dtype == f64) return overflows() & not_equal(x, x.constant(0));
  if (op == ir::Op::lgamma) return select(x < 0, abs(result) < 1, overflows());
  return std::nullopt;
}

}  // namespace

Lanes emit_transcendental(ir::Op op, std::span<const Lanes> operands) {
  const Lanes& x = operands.front();
  if (op == ir::Op::sigmoid) return sigmoid(x);
  if (op == ir::Op::log1p) return log1p(x);
  if (op == ir::Op::logaddexp) return log_add_exp(x, operands[1]);
  if (x.dtype == f32) {
    if (op == ir::Op::exp) return exp(x);
    if (op == ir::Op::log) return log(x);
    if (op == ir::Op::pow) return pow(x, operands[1]);
    if (op == ir::Op::tanh) return tanh(x);
    if (op == ir::Op::erf) return erf(x);
    if (op == ir::Op::sin || op == ir::Op::cos) return sin_or_cos(x, op == ir::Op::sin);
  }
  const std::string name(describe(op).name);
  const Lanes result = call_sleef(name, x, operands.size() > 1 ? &operands[1] : nullptr);
  const std::optional<Lanes> is_doubtful = weak_spots(op, x, result);
  return is_doubtful ? repaired(result, *is_doubtful, name, operands) : result;
}

}  // namespace braze::codegen::cpu
