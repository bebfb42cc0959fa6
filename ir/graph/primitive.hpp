// The primitives. One table describes them for the verifier, the text form, the passes and the cost models.
#pragma once
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "braze/dtype.hpp"

namespace braze::ir {

// X(enumerator, text, category, operands, dtypes, attributes, cost). An operand count of -1 means any.
// Integer arithmetic wraps and never traps: a zero divisor gives 0, and a shift out of range shifts every bit out.
// clang-format off
#define BRAZE_PRIMITIVES(X)                                                                                           \
  X(parameter,     "parameter",     source,     0,  any,      0,                                            1)       \
  X(full,          "full",          source,     0,  any,      has_value,                                    0)       \
  X(iota,          "iota",          source,     0,  index,    0,                                            1)       \
  X(size,          "size",          source,     0,  index,    has_size,                                     0)       \
  X(neg,           "neg",           arithmetic, 1,  number,   0,                                            1)       \
  X(abs,           "abs",           arithmetic, 1,  number,   0,                                            1)       \
  X(floor,         "floor",         arithmetic, 1,  real,     0,                                            1)       \
  X(ceil,          "ceil",          arithmetic, 1,  real,     0,                                            1)       \
  X(trunc,         "trunc",         arithmetic, 1,  real,     0,                                            1)       \
  X(round,         "round",         arithmetic, 1,  real,     0,                                            1)       \
  X(sqrt,          "sqrt",          arithmetic, 1,  real,     0,                                            10)      \
  X(exp,           "exp",           arithmetic, 1,  real,     0,                                            18)      \
  X(expm1,         "expm1",         arithmetic, 1,  real,     0,                                            60)      \
  X(log,           "log",           arithmetic, 1,  real,     0,                                            24)      \
  X(log1p,         "log1p",         arithmetic, 1,  real,     0,                                            60)      \
  X(log2,          "log2",          arithmetic, 1,  real,     0,                                            60)      \
  X(log10,         "log10",         arithmetic, 1,  real,     0,                                            60)      \
  X(sin,           "sin",           arithmetic, 1,  real,     0,                                            18)      \
  X(cos,           "cos",           arithmetic, 1,  real,     0,                                            18)      \
  X(tanh,          "tanh",          arithmetic, 1,  real,     0,                                            24)      \
  X(erf,           "erf",           arithmetic, 1,  real,     0,                                            36)      \
  X(erfc,          "erfc",          arithmetic, 1,  real,     0,                                            100)     \
  X(lgamma,        "lgamma",        arithmetic, 1,  real,     0,                                            200)     \
  X(sigmoid,       "sigmoid",       arithmetic, 1,  real,     0,                                            26)      \
  X(add,           "add",           arithmetic, 2,  number,   0,                                            1)       \
  X(sub,           "sub",           arithmetic, 2,  number,   0,                                            1)       \
  X(mul,           "mul",           arithmetic, 2,  number,   0,                                            1)       \
  X(div,           "div",           arithmetic, 2,  number,   0,                                            8)       \
  X(rem,           "rem",           arithmetic, 2,  number,   0,                                            60)      \
  X(pow,           "pow",           arithmetic, 2,  real,     0,                                            100)     \
  X(atan2,         "atan2",         arithmetic, 2,  real,     0,                                            80)      \
  X(copysign,      "copysign",      arithmetic, 2,  real,     0,                                            2)       \
  X(logaddexp,     "logaddexp",     arithmetic, 2,  real,     0,                                            85)      \
  X(max,           "max",           arithmetic, 2,  ordered,  0,                                            2)       \
  X(min,           "min",           arithmetic, 2,  ordered,  0,                                            2)       \
  X(bit_and,       "and",           arithmetic, 2,  bits,     0,                                            1)       \
  X(bit_or,        "or",            arithmetic, 2,  bits,     0,                                            1)       \
  X(bit_xor,       "xor",           arithmetic, 2,  bits,     0,                                            1)       \
  X(shift_left,    "shift_left",    arithmetic, 2,  integer,  0,                                            2)       \
  X(shift_right,   "shift_right",   arithmetic, 2,  integer,  0,                                            2)       \
  X(fma,           "fma",           arithmetic, 3,  real,     0,                                            1)       \
  X(philox,        "philox",        arithmetic, 3,  wide,     0,                                            120)     \
  X(eq,            "eq",            comparison, 2,  ordered,  0,                                            1)       \
  X(ne,            "ne",            comparison, 2,  ordered,  0,                                            1)       \
  X(lt,            "lt",            comparison, 2,  ordered,  0,                                            1)       \
  X(le,            "le",            comparison, 2,  ordered,  0,                                            1)       \
  X(select,        "select",        transfer,   3,  any,      0,                                            1)       \
  X(cast,          "cast",          transfer,   1,  any,      0,                                            1)       \
  X(complex,       "complex",       transfer,   2,  real,     0,                                            0)        \
  X(real,          "real",          transfer,   1,  complex,  0,                                            0)        \
  X(imag,          "imag",          transfer,   1,  complex,  0,                                            0)        \
  X(broadcast,     "broadcast",     view,       1,  any,      0,                                            0)       \
  X(reshape,       "reshape",       view,       1,  any,      0,                                            0)       \
  X(permute,       "permute",       view,       1,  any,      has_dims,                                     0)       \
  X(slice,         "slice",         view,       1,  any,      has_dim | has_start | has_step,               0)       \
  X(window,        "window",        view,       1,  any,      has_dim,                                      0)       \
  X(diagonal,      "diagonal",      view,       1,  any,      0,                                            0)       \
  X(detach,        "detach",        view,       1,  any,      0,                                            0)       \
  X(reinterpret,   "reinterpret",   view,       1,  any,      0,                                            0)        \
  X(update,        "update",        indexing,   2,  any,      has_dim | has_start | has_step,               2)       \
  X(gather,        "gather",        indexing,   2,  any,      has_dim,                                      6)       \
  X(scatter,       "scatter",       reduction,  3,  any,      has_combine | has_dim,                        6)       \
  X(reduce,        "reduce",        reduction,  1,  ordered,  has_combine | has_dims,                       1)       \
  X(scan,          "scan",          reduction,  1,  ordered,  has_combine | has_dim,                        2)       \
  X(argsort,       "argsort",       reduction,  1,  ordered,  has_descending | has_position,                1)       \
  X(lu,            "lu",            reduction,  1,  real,     has_pairs | has_position,                     2)        \
  X(cholesky,      "cholesky",      reduction,  1,  real,     has_pairs | has_position,                     2)        \
  X(solve_lower,   "solve_lower",   reduction,  2,  real,     has_pairs | has_position,                     2)        \
  X(qr,            "qr",            reduction,  1,  real,     has_pairs | has_position,                     2)        \
  X(eigh,          "eigh",          reduction,  1,  real,     has_pairs | has_position,                     2)        \
  X(svd,           "svd",           reduction,  1,  real,     has_pairs | has_position,                     2)        \
  X(eig,           "eig",           reduction,  1,  real,     has_pairs | has_position,                     2)        \
  X(fft,           "fft",           reduction,  1,  real,     has_dim | has_pairs | has_position,           2)        \
  X(ifft,          "ifft",          reduction,  1,  real,     has_dim | has_pairs | has_position,           2)        \
  X(rfft,          "rfft",          reduction,  1,  real,     has_dim | has_pairs | has_position,           2)        \
  X(irfft,         "irfft",         reduction,  1,  real,     has_dim | has_pairs | has_position,           2)        \
  X(contract,      "contract",      reduction,  2,  number,   has_batch | has_summed,                       2)       \
  X(scores,        "scores",        reduction,  2,  real,     has_triangle | has_block,                     2)       \
  X(mix,           "mix",           reduction,  2,  real,     has_triangle | has_block,                     2)       \
  X(attention,     "attention",     reduction,  3,  real,     has_triangle | has_block,                     2)       \
  X(check_index,   "check_index",   effect,     1,  index,    has_start | has_size | has_message,           1)       \
  X(check,         "check",         effect,     1,  bits,     has_message,                                  1)       \
  X(write,         "write",         effect,     2,  any,      0,                                            1)       \
  X(fence,         "fence",         effect,     0,  any,      0,                                            0)       \
  X(read_size,     "read_size",     effect,     1,  wide,     has_size,                                     0)       \
  X(composite,     "composite",     annotation, -1, any,      has_dims | has_message,                       0)       \
  X(cond,          "cond",          control,    -1, any,      0,                                            0)       \
  X(while_loop,    "while",         control,    -1, any,      has_carried,                                  0)       \
  X(loop,          "loop",          control,    -1, any,      has_size | has_descending | has_carried | has_sliced, 0) \
  X(call,          "call",          control,    -1, any,      0,                                            0)       \
  X(custom,        "custom",        control,    -1, any,      has_message | has_carried,                    0)       \
  X(result,        "result",        projection, 1,  any,      has_position,                                 1)
// clang-format on

enum class Op : uint8_t {
#define BRAZE_ENUMERATOR(name, ...) name,
  BRAZE_PRIMITIVES(BRAZE_ENUMERATOR)
#undef BRAZE_ENUMERATOR
};

enum class Category : uint8_t {
  source,
  arithmetic,  // operands and result have one type
  comparison,
  transfer,  // elementwise, and moves or converts values without computing on them
  view,
  indexing,
  reduction,  // an element of the result may depend on many of an operand
  effect,     // ordered, and has no value
  control,    // has regions; its values are read with `result`
  projection,
  annotation,  // its value is its first operand; the others say what that is, for an exporter
};

/// The dtypes that a primitive takes. Nothing computes in f16 or bf16, or on complex numbers.
enum class DTypes : uint8_t { any, ordered, number, real, bits, integer, index, wide, complex };

enum Attribute : uint32_t {
  has_value = 1 << 0,
  has_combine = 1 << 1,
  has_dim = 1 << 2,
  has_dims = 1 << 3,
  has_start = 1 << 4,
  has_step = 1 << 5,
  has_size = 1 << 6,
  has_position = 1 << 7,
  has_batch = 1 << 8,
  has_summed = 1 << 9,
  has_descending = 1 << 10,
  has_message = 1 << 11,
  has_triangle = 1 << 12,
  has_block = 1 << 13,
  has_carried = 1 << 14,
  has_sliced = 1 << 15,
  has_pairs = 1 << 16,
};

struct Primitive {
  std::string_view name;
  Category category;
  int operands;
  DTypes dtypes;
  unsigned attributes;
  int cost;  // in simple vector instructions
};

const Primitive& describe(Op op);
std::optional<Op> find_primitive(std::string_view name);

inline Category category(Op op) { return describe(op).category; }
inline bool is_elementwise(Op op) {
  return category(op) == Category::arithmetic || category(op) == Category::comparison ||
         category(op) == Category::transfer;
}
inline bool has_result(Op op) { return category(op) != Category::effect && category(op) != Category::control; }
inline bool is_loop(Op op) { return op == Op::while_loop || op == Op::loop; }
inline bool is_check(Op op) { return op == Op::check_index || op == Op::check; }
/// Whether a view shows each element of its operand at most once, in a way that `update` or another view undoes.
inline bool is_invertible(Op op) {
  return op == Op::reshape || op == Op::permute || op == Op::slice || op == Op::detach || op == Op::reinterpret;
}
/// Whether it weighs the rows of its second operand by its first, which fusion then computes tile by tile.
inline bool is_attention(Op op) { return op == Op::mix || op == Op::attention; }
inline bool is_contraction(Op op) { return op == Op::contract || op == Op::scores || is_attention(op); }
/// The columns that `attention` may add to its result: what it subtracted from each row, and the row's sum after that.
inline constexpr int attention_statistics = 2;
/// What the last operand of a product with a `block` says of each square of weights.
enum class BlockState : uint8_t { empty, partial, full };

inline constexpr std::array all_dtypes{boolean, u8, i8, i16, i32, i64, f16, bf16, f32, f64, c64, c128};
constexpr bool is_half(DType dtype) { return dtype == f16 || dtype == bf16; }
constexpr bool is_inexact(DType dtype) { return is_floating_point(dtype) || is_complex(dtype); }
constexpr bool is_integer(DType dtype) { return dtype != boolean && !is_inexact(dtype); }
/// Booleans, integers, reals and complex numbers, in this order. Each has the numbers of those before it.
constexpr int kind_of(DType dtype) {
  return is_complex(dtype) ? 3 : is_floating_point(dtype) ? 2 : dtype != boolean ? 1 : 0;
}
/// Whether a conversion keeps fractions and imaginary parts.
constexpr bool keeps_kind(DType from, DType to) { return !is_inexact(from) || kind_of(from) <= kind_of(to); }
/// That of its parts, if it is complex.
constexpr DType real_type(DType dtype) { return dtype == c64 ? f32 : dtype == c128 ? f64 : dtype; }
constexpr DType complex_type(DType dtype) { return real_type(dtype) == f64 ? c128 : c64; }
bool admits(DTypes dtypes, DType dtype);
std::optional<DType> find_dtype(std::string_view name);

// `philox key, stream, position` is the first 64 bits of Philox4x32-10, whose counter is the position and the stream.
inline constexpr int philox_rounds = 10;
inline constexpr std::array<uint32_t, 2> philox_multipliers{0xd2511f53, 0xcd9e8d57};
inline constexpr std::array<uint32_t, 2> philox_key_steps{0x9e3779b9, 0xbb67ae85};

/// How a reduction, a scan or a scatter joins a new value to the one it has. Only a scatter sets, and only a scan
/// takes `logaddexp`.
enum class Combine : uint8_t { set, add, mul, max, min, logaddexp };

std::string_view to_string(Combine combine);
std::optional<Combine> find_combine(std::string_view name);
/// The primitive behind any Combine but `set`.
Op to_op(Combine combine);

}  // namespace braze::ir
