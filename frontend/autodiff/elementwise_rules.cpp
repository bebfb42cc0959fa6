#include <numbers>

#include "braze/ops.hpp"
#include "frontend/autodiff/rules.hpp"
#include "frontend/ops/common/operands.hpp"

namespace braze::frontend {
namespace {

using ir::Op;

Tensor through_unary(Op op, const Tensor& g, const Tensor& x, const Tensor& y) {
  constexpr double erf_slope = 2 * std::numbers::inv_sqrtpi;
  switch (op) {
    case Op::cast:
    case Op::real: return cast(g, x.dtype());
    case Op::neg: return -g;
    case Op::imag: return complex(zeros_like(g), g);
    case Op::abs: return g * sign(x);
    case Op::floor:
    case Op::ceil:
    case Op::trunc:
    case Op::round: return {};
    case Op::sqrt: return g / (2 * y);
    case Op::exp: return g * y;
    case Op::expm1: return g * (y + 1);
    case Op::log: return g / x;
    case Op::log1p: return g / (x + 1);
    case Op::log2: return g / (x * std::numbers::ln2);
    case Op::log10: return g / (x * std::numbers::ln10);
    case Op::sin: return g * cos(x);
    case Op::cos: return g * -sin(x);
    case Op::tanh: return g * (1 - square(y));
    case Op::erf: return g * (exp(-square(x)) * erf_slope);
    case Op::erfc: return g * (exp(-square(x)) * -erf_slope);
    case Op::lgamma: return g * digamma(x);
    case Op::sigmoid: return g * (y * (1 - y));
    default: support::internal_error(fmt::format("{} has no derivative", describe(op).name));
  }
}

/// A power of 0 is constant, and so is a power of the base 0, whatever the formulas make of them.
Tensor through_power(const Tensor& g, const Tensor& base, const Tensor& exponent, const Tensor& y, bool is_base) {
  if (is_base) return g * (exponent * pow(where((exponent == 0) & (base == 0), 1, base), exponent - 1));
  return g * (y * log(where((base == 0) & (exponent >= 0), 1, base)));
}

Tensor through_binary(Op op, const Tensor& g, const Tensors& operands, const Tensor& y, bool is_first) {
  const Tensor& own = operands[is_first ? 0 : 1];
  const Tensor& other = operands[is_first ? 1 : 0];
  switch (op) {
    case Op::add: return g;
    case Op::complex: return emit(is_first ? Op::real : Op::imag, {g}, own.dtype(), own.shape());
    case Op::sub: return is_first ? g : -g;
    case Op::mul: return g * other;
    case Op::div: return is_first ? g / other : -g * (y / own);
    case Op::rem: return is_first ? g : -g * trunc(other / own);
    case Op::pow: return through_power(g, operands[0], operands[1], y, is_first);
    case Op::copysign: return is_first ? g * where(own == 0, 0, copysign(1, own) * copysign(1, other)) : Tensor();
    case Op::logaddexp: return g * sigmoid(own - other);
    case Op::atan2: {
      const Tensor squares = square(own) + square(other);
      return g * ((is_first ? other : -other) / where(squares == 0, 1, squares));
    }
    case Op::max:
    case Op::min: return where(op == Op::max ? own < other : own > other, 0, where(own == other, g * 0.5, g));
    default: support::internal_error(fmt::format("{} has no derivative", describe(op).name));
  }
}

}  // namespace

Tensor pull_through_elementwise(const Pull& pull, size_t operand) {
  const auto& [node, in, y, g] = pull;
  if (node.op == Op::select) return operand == 1 ? where(in[0], g, 0) : where(in[0], 0, g);
  return in.size() == 1 ? through_unary(node.op, g, in[0], y) : through_binary(node.op, g, in, y, operand == 0);
}

}  // namespace braze::frontend
