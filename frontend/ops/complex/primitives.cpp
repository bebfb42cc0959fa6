// What each primitive means for complex tensors, in real ones. The derivatives of those give PyTorch's convention.
#include <numbers>

#include <ranges>
#include "braze/control.hpp"
#include "frontend/ops/complex/functions.hpp"
#include "frontend/ops/complex/parts.hpp"
#include "frontend/tracing/own_derivative.hpp"
#include "ir/graph/routines.hpp"

namespace braze::frontend {
namespace {

using ir::Combine;
using ir::Op;

Tensor convert(const Tensor& x, DType dtype) {
  const DType part = ir::real_type(dtype);
  if (!is_complex(x.dtype())) return from_parts({cast(x, part), zeros(x.shape(), {part})});
  const auto [re, im] = parts_of(x);
  if (dtype == boolean) return (re != 0) | (im != 0);
  return is_complex(dtype) ? from_parts({cast(re, part), cast(im, part)}) : cast(re, dtype);
}

Tensor call_routine(Op op, std::span<const Tensor> operands, DType dtype, Shape shape, ir::Attributes attributes) {
  attributes.pairs = is_complex(operands[0].dtype());
  if (is_complex(dtype)) shape.push_back(2);
  auto operand = [&](size_t position) {
    return attributes.pairs ? reinterpreted(operands[position]) : operands[position];
  };
  const DType part = ir::real_type(dtype);
  const Tensor made = operands.size() == 1 ? emit(op, {operand(0)}, part, shape, attributes)
                                           : emit(op, {operand(0), operand(1)}, part, shape, attributes);
  return is_complex(dtype) ? reinterpreted(made) : made;
}

/// The product of the rows, and that of those up to each.
std::pair<Tensor, Tensor> multiply_rows(const Tensor& rows) {
  auto step = [](const Tensor& before, const Tensor& row) { return std::pair(before * row, before * row); };
  Shape shape = rows.shape();
  shape.erase(shape.begin());
  return braze::scan(step, ones(shape, {rows.dtype()}), rows);
}

Tensor multiply_along(const Tensor& x, const std::vector<int>& dims) {
  Tensor product = copy_of(x);
  for (const int dim : std::views::reverse(dims)) product = multiply_rows(movedim(product, dim, 0)).first;
  return product;
}

Tensor log_add_exp(const Tensor& a, const Tensor& b) {
  const Tensor is_first = real(a) >= real(b), larger = where(is_first, a, b), smaller = where(is_first, b, a);
  return where(isneginf(real(smaller)), larger, larger + log1p(exp(smaller - larger)));
}

}  // namespace

Tensor emit_complex(Op op, std::span<const Tensor> operands, DType dtype, const Shape& shape,
                    const ir::Attributes& at) {
  const Tensor &z = operands.front(), &w = operands.back();
  if (ir::find_routine(op) != nullptr && op != Op::argsort) return call_routine(op, operands, dtype, shape, at);
  auto on_reals = [&](const auto&... reals) {
    return emit(op, {reals...}, is_complex(dtype) ? ir::real_type(dtype) : dtype, shape, at);
  };
  auto on_each_part = [&](const auto&... parts) { return Parts{on_reals(parts.re...), on_reals(parts.im...)}; };
  switch (op) {
    case Op::cast: return convert(z, dtype);
    case Op::neg: return from_parts(on_each_part(parts_of(z)));
    case Op::add:
    case Op::sub: return from_parts(on_each_part(parts_of(z), parts_of(w)));
    case Op::eq:
    case Op::ne: {
      const auto [re, im] = on_each_part(parts_of(z), parts_of(w));
      return op == Op::eq ? re & im : re | im;
    }
    case Op::mul:
    case Op::contract: {
      const Parts a = parts_of(z), b = parts_of(w);
      return from_parts({on_reals(a.re, b.re) - on_reals(a.im, b.im), on_reals(a.re, b.im) + on_reals(a.im, b.re)});
    }
    case Op::reduce:
    case Op::scan:
      if (at.combine == Combine::add) return from_parts(on_each_part(parts_of(z)));
      if (at.combine != Combine::mul) break;
      return op == Op::reduce ? multiply_along(z, at.dims)
                              : clone(movedim(multiply_rows(movedim(z, at.dim, 0)).second, 0, at.dim));
    case Op::scatter:
      if (at.combine != Combine::add) break;
      return from_parts(on_each_part(parts_of(z), Parts{operands[1], operands[1]}, parts_of(w)));
    case Op::div: return complex_div(z, w);
    case Op::pow: return complex_pow(z, w);
    case Op::logaddexp: return log_add_exp(z, w);
    case Op::abs: return complex_abs(z);
    case Op::sqrt: return complex_sqrt(z);
    case Op::exp: return complex_exp(z);
    case Op::expm1: return complex_expm1(z);
    case Op::log: return complex_log(z);
    case Op::log1p: return complex_log1p(z);
    case Op::log2:
    case Op::log10: {
      const auto [re, im] = parts_of(complex_log(z));
      const double unit = op == Op::log2 ? std::numbers::ln2 : std::numbers::ln10;
      return from_parts({re / unit, im / unit});
    }
    case Op::sin: return complex_sin(z);
    case Op::cos: return complex_cos(z);
    case Op::tanh: return complex_tanh(z);
    case Op::sigmoid:
      return with_slope(1 / (1 + exp(-z)), z, [](const Tensor&, const Tensor& y) { return y * (1 - y); });
    default: break;
  }
  reject_complex(z.dtype());
  support::internal_error("a primitive makes complex numbers of others");
}

}  // namespace braze::frontend
