// ONNX's nodes as expressions.
#pragma once
#include <string>
#include <variant>

#include "ir/graph/graph.hpp"

namespace onnx {
class GraphProto;
}

namespace braze::exporter {

class Builder;

/// A value of the model. Operators on it add nodes to the graph that is open, and broadcast as ONNX does.
struct Wire {
  Builder* builder = nullptr;
  std::string name{};  // empty for an input that is left out
  DType dtype = f32;
  bool may_be_minus_zero = true;

  /// A constant of its dtype, with no dimensions.
  Wire like(double value) const;
};
using Wires = std::vector<Wire>;

using Subgraph = std::shared_ptr<onnx::GraphProto>;
using Attributes =
    std::vector<std::pair<const char*, std::variant<int64_t, float, std::string, std::vector<int64_t>, Subgraph>>>;

/// Runtimes have few kernels for narrow dtypes, so inside a model their values are held in wider ones.
constexpr DType held(DType dtype) {
  if (dtype == boolean || itemsize(dtype) >= 4) return dtype;
  return is_floating_point(dtype) ? f32 : i32;
}

/// A node whose result has the dtype of its first input.
Wire node(const char* op, const Wires& inputs, const Attributes& attributes = {});
Wire cast(const Wire& x, DType dtype);
/// Rounds or wraps as `dtype` does, and holds the result.
Wire narrowed(const Wire& x, DType dtype);
Wire where(const Wire& condition, const Wire& chosen, const Wire& otherwise);
Wire is_nan(const Wire& x);
/// `direction` is "LEFT" or "RIGHT". Zeros come in, and the count is from 0 to 63.
Wire shift_bits(const Wire& x, const char* direction, const Wire& count);

/// A wire, or a number in the dtype of the other operand.
template <class T>
concept Operand = std::same_as<T, Wire> || std::is_arithmetic_v<T>;
template <class A, class B>
concept Operands = Operand<A> && Operand<B> && (std::same_as<A, Wire> || std::same_as<B, Wire>);

inline Wires both(const Wire& a, const Wire& b) { return {a, b}; }
inline Wires both(const Wire& a, double b) { return {a, a.like(b)}; }
inline Wires both(double a, const Wire& b) { return {b.like(a), b}; }
Wire compare(const char* op, const Wires& operands);

// clang-format off
template <class A, class B> requires Operands<A, B> Wire operator+(const A& a, const B& b) { return node("Add", both(a, b)); }
template <class A, class B> requires Operands<A, B> Wire operator-(const A& a, const B& b) { return node("Sub", both(a, b)); }
template <class A, class B> requires Operands<A, B> Wire operator*(const A& a, const B& b) { return node("Mul", both(a, b)); }
template <class A, class B> requires Operands<A, B> Wire operator/(const A& a, const B& b) { return node("Div", both(a, b)); }
template <class A, class B> requires Operands<A, B> Wire operator<(const A& a, const B& b) { return compare("Less", both(a, b)); }
template <class A, class B> requires Operands<A, B> Wire operator<=(const A& a, const B& b) { return compare("LessOrEqual", both(a, b)); }
template <class A, class B> requires Operands<A, B> Wire equal(const A& a, const B& b) { return compare("Equal", both(a, b)); }
// clang-format on

inline Wire operator-(const Wire& x) { return node("Neg", {x}); }
inline Wire abs(const Wire& x) { return node("Abs", {x}); }
/// These are logical for booleans, and bitwise for integers.
inline Wire operator~(const Wire& x) { return node(x.dtype == boolean ? "Not" : "BitwiseNot", {x}); }
inline Wire operator&(const Wire& a, const Wire& b) { return node(a.dtype == boolean ? "And" : "BitwiseAnd", {a, b}); }
inline Wire operator|(const Wire& a, const Wire& b) { return node(a.dtype == boolean ? "Or" : "BitwiseOr", {a, b}); }
inline Wire operator^(const Wire& a, const Wire& b) { return node(a.dtype == boolean ? "Xor" : "BitwiseXor", {a, b}); }

// Sizes may be symbolic.
Wire reshape(const Wire& x, const ir::Shape& shape);
Wire expand(const Wire& x, const ir::Shape& shape);
Wire transpose(const Wire& x, const std::vector<int>& dims);
Wire concat(const Wires& pieces, int dim);
/// The bounds are `i64[1]`, and count from the end if they are negative.
Wire slice(const Wire& x, int dim, const Wire& start, const Wire& end, int64_t step = 1);
Wire slice(const Wire& x, int dim, const ir::Expr& start, const ir::Expr& end, int64_t step = 1);
/// ONNX's `Gather`: the dimensions of `index` take the place of `dim`.
Wire take(const Wire& x, int dim, const Wire& index);

}  // namespace braze::exporter
