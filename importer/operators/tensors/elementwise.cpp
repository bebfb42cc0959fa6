#include <numeric>

#include "importer/operators/operators.hpp"

namespace braze::importer {
namespace {

template <Tensor (*function)(const Tensor&)>
Results unary(const Call& c) {
  return function(c[0]);
}

template <Tensor (*function)(const Tensor&, const Tensor&)>
Results folded(const Call& c) {
  const Tensors operands = c.operands();
  return std::accumulate(operands.begin() + 1, operands.end(), operands.front(), function);
}

Tensor plus(const Tensor& a, const Tensor& b) { return a + b; }
Tensor minus(const Tensor& a, const Tensor& b) { return a - b; }
Tensor divide(const Tensor& a, const Tensor& b) {
  return div(a, b, {is_floating_point(a.dtype()) ? RoundingMode::none : RoundingMode::trunc});
}

/// In the compute type, and rounded once.
Tensor in_wide(const Tensor& x, const std::function<Tensor(const Tensor&)>& function) {
  return function(widened(x)).to(x.dtype());
}

Results power(const Call& c) {
  const Tensor base = c[0];
  const Literal* literal = c.value(1).literal();
  // As a number, a square is a product.
  if (is_floating_point(base.dtype()) && literal != nullptr && literal->sizes.empty())
    return pow(base, Call::only(c.numbers(1)));
  const Tensor exponent = c[1];
  const DType dtype = is_floating_point(exponent.dtype()) && exponent.dtype() != base.dtype() ? f64 : base.dtype();
  return pow(base.to(dtype), exponent.to(dtype)).to(base.dtype());
}

Results modulo(const Call& c) {
  const Tensors x = c.operands();
  if (c.flag("fmod")) return fmod(x.front(), x.back());
  const Tensor rest = remainder(x.front(), x.back());
  return is_floating_point(rest.dtype()) ? copysign(rest, x.back()) : rest;  // a zero has the divisor's sign too
}

Value cast_to(const Call& c, const ElementType& to) {
  Tensor x = c.held(0);
  const ElementType& from = c.type_of(0);
  if (from.bits == 64 && !from.is_signed && is_floating_point(to.dtype))
    x = where(x < 0, x.to(f64) + 0x1p64, x.to(f64));
  if (!to.is_held_wider() || to.bits == 64) return {x.to(to.dtype), &to};
  const Tensor wrapped = ((x.to(i64) - to.lowest()) & (to.highest() - to.lowest())) + to.lowest();
  return {wrapped.to(to.dtype), &to};
}

Results shift(const Call& c) {
  const Tensor x = c.held(0), count = c.held(1);
  const ElementType& type = c.type_of(0);
  if (c.choice("direction", {"LEFT", "RIGHT"}) == "LEFT")
    return Value(type.is_held_wider() && type.bits < 64 ? (x << count) & type.highest() : x << count, &type);
  if (type.is_signed || type.bits < 64) return Value(x >> count, &type);
  return Value(where(count == 0, x, ((x >> 1) & std::numeric_limits<int64_t>::max()) >> (count - 1)), &type);
}

Results clip(const Call& c) {
  auto bound = [&](size_t input, const char* name) -> std::optional<Tensor> {
    if (c.has(input)) return c.scalar(input);
    return c.has(name) ? std::optional<Tensor>(scalar_tensor(c.real(name, 0), c.as(f32))) : std::nullopt;
  };
  const std::optional<Tensor> low = bound(1, "min"), high = bound(2, "max");
  return low || high ? clamp(c[0], low, high).to(c[0].dtype()) : c[0];
}

Results is_infinite(const Call& c) {
  return (isposinf(c[0]) & c.flag("detect_positive", true)) | (isneginf(c[0]) & c.flag("detect_negative", true));
}

Results sign_of(const Call& c) { return where(isnan(c[0]), c[0], sign(c[0])); }

Tensor gelu_of(const Call& c, const Tensor& x) {
  return gelu(x, {c.choice("approximate", {"none", "tanh"}) == "tanh" ? Approximate::tanh : Approximate::none});
}

Tensor swish_of(const Call& c, const Tensor& x) { return x * sigmoid(x * c.real("alpha", 1)); }

template <Tensor (*gate)(const Call&, const Tensor&)>
Results gated(const Call& c) {
  const Tensor a = c[0], b = c[1];
  support::require(a.shape() == b.shape(), "its inputs must have one shape");
  return (gate(c, widened(a)) * widened(b)).to(a.dtype());
}

Results selu_of(const Call& c) {
  constexpr double alpha = 1.67326319217681884765625, gamma = 1.05070102214813232421875;
  return in_wide(c[0], [&](const Tensor& x) { return elu(x, c.real("alpha", alpha)) * c.real("gamma", gamma); });
}

Results hard_sigmoid(const Call& c) {
  return in_wide(c[0], [&](const Tensor& x) { return clamp(x * c.real("alpha", 0.2F) + c.real("beta", 0.5), 0, 1); });
}

Results shrink(const Call& c) {
  const double bias = c.real("bias", 0), limit = c.real("lambd", 0.5);
  return in_wide(c[0], [&](const Tensor& x) { return where(x < -limit, x + bias, where(x > limit, x - bias, 0)); });
}

Results mean_of_inputs(const Call& c) {
  const Tensors operands = c.operands();
  Tensor total = widened(operands.front());
  for (const Tensor& each : std::span(operands).subspan(1)) total = total + widened(each);
  return (total / operands.size()).to(operands.front().dtype());
}

}  // namespace

Operators elementwise_operators() {
  return {
      {"Abs", unary<abs>},
      {"Acos", unary<acos>},
      {"Acosh", unary<acosh>},
      {"Add", folded<plus>},
      {"And", folded<logical_and>},
      {"Asin", unary<asin>},
      {"Asinh", unary<asinh>},
      {"Atan", unary<atan>},
      {"Atanh", unary<atanh>},
      {"BitShift", shift},
      {"BitwiseAnd", folded<bitwise_and>},
      {"BitwiseNot", unary<bitwise_not>},
      {"BitwiseOr", folded<bitwise_or>},
      {"BitwiseXor", folded<bitwise_xor>},
      {"Cast", [](const Call& c) { return cast_to(c, element_type(c.integer("to"))); }},
      {"CastLike", [](const Call& c) { return cast_to(c, c.type_of(1)); }},
      {"Ceil", unary<ceil>},
      {"Celu", [](const Call& c) { return celu(c[0], c.real("alpha", 1)); }},
      {"Clip", clip},
      {"Cos", unary<cos>},
      {"Cosh", unary<cosh>},
      {"Div", folded<divide>},
      {"Elu", [](const Call& c) { return elu(c[0], c.real("alpha", 1)); }},
      {"Equal", folded<eq>},
      {"Erf", unary<erf>},
      {"Exp", unary<exp>},
      {"Expm1", unary<expm1>},
      {"Floor", unary<floor>},
      {"GeGLU", gated<gelu_of>},
      {"Gelu", [](const Call& c) { return gelu_of(c, c[0]); }},
      {"Greater", folded<gt>},
      {"GreaterOrEqual", folded<ge>},
      {"HardSigmoid", hard_sigmoid},
      {"HardSwish", unary<hardswish>},
      {"IsInf", is_infinite},
      {"IsNaN", unary<isnan>},
      {"LeakyRelu", [](const Call& c) { return leaky_relu(c[0], c.real("alpha", 0.01F)); }},
      {"Less", folded<lt>},
      {"LessOrEqual", folded<le>},
      {"Log", unary<log>},
      {"Log1p", unary<log1p>},
      {"Max", folded<maximum>},
      {"Mean", mean_of_inputs},
      {"Min", folded<minimum>},
      {"Mish", unary<mish>},
      {"Mod", modulo},
      {"Mul", folded<mul>},
      {"Neg", unary<neg>},
      {"Not", unary<logical_not>},
      {"Or", folded<logical_or>},
      {"PRelu", [](const Call& c) { return where(c[0] < 0, c[0] * c[1], c[0]); }},
      {"Pow", power},
      {"Reciprocal", unary<reciprocal>},
      {"Relu", unary<relu>},
      {"Round", [](const Call& c) { return round(c[0]); }},
      {"Selu", selu_of},
      {"Shrink", shrink},
      {"Sigmoid", unary<sigmoid>},
      {"Sign", sign_of},
      {"Sin", unary<sin>},
      {"Sinh", unary<sinh>},
      {"Softplus", [](const Call& c) { return -logsigmoid(-c[0]); }},
      {"Softsign", unary<softsign>},
      {"Sqrt", unary<sqrt>},
      {"Sub", folded<minus>},
      {"Sum", folded<plus>},
      {"SwiGLU", gated<swish_of>},
      {"Swish", [](const Call& c) { return swish_of(c, widened(c[0])).to(c[0].dtype()); }},
      {"Tan", unary<tan>},
      {"Tanh", unary<tanh>},
      {"ThresholdedRelu", [](const Call& c) { return where(c[0] > c.real("alpha", 1), c[0], 0); }},
      {"Where", [](const Call& c) { return where(c[0], c[1], c[2]); }},
      {"Xor", folded<logical_xor>},
  };
}

}  // namespace braze::importer
