#include "importer/operators/operators.hpp"
#include "importer/operators/shared.hpp"

namespace braze::importer {
namespace {

/// A scale or a zero point, made to broadcast against `x`: one for all, one for each slice, or one for each block.
Tensor spread_over(const Call& c, const Tensor& parameter, const Tensor& x) {
  const int64_t block = c.integer("block_size", 0);
  if (block <= 0 && parameter.numel() == 1) return reshape(parameter, {});
  const int64_t axis = c.axis(1, x);
  if (block <= 0) return along(parameter, axis, x.dim());
  return narrow(repeat_interleave(parameter, block, axis), axis, 0, x.size(axis));
}

Value saturated(const Tensor& steps, const Tensor& zero, const ElementType& type) {
  support::require(!is_floating_point(type.dtype) && type.bits <= 16, "it quantizes to integers of up to 16 bits");
  return {clamp(round(steps) + zero, type.lowest(), type.highest()).to(type.dtype), &type};
}

Results quantize_linear(const Call& c) {
  const DType precision = c.dtype("precision", c[1].dtype());
  const Tensor x = c[0].to(precision);
  const ElementType& type =
      c.has(2) ? c.type_of(2)
               : element_type(c.integer("output_dtype", 0) != 0 ? c.integer("output_dtype") : element_type(u8).code);
  return saturated(widened(x / spread_over(c, c[1].to(precision), x)),
                   c.has(2) ? spread_over(c, c.held(2), x) : Tensor(0), type);
}

Results dequantize_linear(const Call& c) {
  Tensor x = c.held(0).to(f32);
  if (c.has(2)) x = x - spread_over(c, c.held(2).to(f32), x);
  return (x * spread_over(c, c[1].to(f32), x)).to(c.dtype("output_dtype", c[1].dtype()));
}

Results quantize_dynamically(const Call& c) {
  const ElementType& type = element_type(u8);
  const Tensor x = c[0];
  const Tensor low = clamp_max(amin(x), 0), high = clamp_min(amax(x), 0);
  const Tensor scale = where(high == low, 1, (high - low) / type.highest());
  const Tensor zero = round(clamp(-low / scale, 0, type.highest()));
  return Values{saturated(x / scale, zero, type), scale, zero.to(u8)};
}

/// Of a first operand, a list has an entry for each row.
Tensor for_rows(const Tensor& parameter) {
  return parameter.dim() == 1 && parameter.numel() != 1 ? unsqueeze(parameter, 1) : parameter;
}
Tensor for_outputs(const Tensor& parameter, const Tensor& weight) { return along(parameter, 0, weight.dim()); }

Tensor centered(const Tensor& x, const std::optional<Tensor>& zero) {
  if (!zero) return x.to(i32);
  return x.to(i32) - (zero->numel() == 1 ? reshape(*zero, {}) : *zero).to(i32);
}

Tensor integer_matmul(const Call& c, size_t a, size_t a_zero, size_t b, size_t b_zero) {
  return matmul(centered(c[a], c.has(a_zero) ? std::optional(for_rows(c[a_zero])) : std::nullopt),
                centered(c[b], c.optional(b_zero)));
}

Tensor integer_convolution(const Call& c, size_t x, size_t x_zero, size_t w, size_t w_zero,
                           const std::optional<Tensor>& bias) {
  return convolve(c, centered(c[x], c.optional(x_zero)),
                  centered(c[w], c.has(w_zero) ? std::optional(for_outputs(c[w_zero], c[w])) : std::nullopt), bias);
}

// These two take a value, a scale and a zero point for each operand, and then the result's scale and zero point.

Results quantized_matmul(const Call& c) {
  const Tensor scale = for_rows(c[1]).to(f32) * c[4].to(f32) / c[6].to(f32);
  return saturated(integer_matmul(c, 0, 2, 3, 5).to(f32) * scale, c[7], c.type_of(7));
}

Results quantized_convolution(const Call& c) {
  const Tensor sums = integer_convolution(c, 0, 2, 3, 5, c.optional(8));
  return saturated(sums.to(f32) * along(c[1] * c[4] / c[6], 1, sums.dim()), c[7], c.type_of(7));
}

}  // namespace

Operators quantized_operators() {
  return {
      {"ConvInteger", [](const Call& c) { return integer_convolution(c, 0, 2, 1, 3, std::nullopt); }},
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", quantize_dynamically},
      {"MatMulInteger", [](const Call& c) { return integer_matmul(c, 0, 2, 1, 3); }},
      {"QLinearConv", quantized_convolution},
      {"QLinearMatMul", quantized_matmul},
      {"QuantizeLinear", quantize_linear},
  };
}

}  // namespace braze::importer
