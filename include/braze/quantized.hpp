// Weights in 8 or 4 bits. docs/inference.md has the layout, and the speeds.
#pragma once
#include "braze/tensor.hpp"
#include "braze/tree.hpp"

#pragma GCC visibility push(default)
namespace braze {

struct QuantizeOptions {
  int bits = 8;             ///< or 4
  int64_t group_size = 32;  ///< how many neighbours in a row share a scale; 0 for the whole row
  bool symmetric = true;    ///< false gives each group an offset too
};

/// An element stands for `code * scale + offset`. None of the parts is trained.
struct Quantized {
  nn::Buffer codes;                   ///< [..., bytes], `i8` or with 4 bits `u8`
  nn::Buffer scales;                  ///< [..., groups], in the dtype of the weight
  std::optional<nn::Buffer> offsets;  ///< the same
  int bits = 8;
  int64_t group_size = 32;
  int64_t width = 0;  ///< the last size of the weight
  BRAZE_FIELDS(codes, scales, offsets, bits, group_size, width)
};

/// Rounds each element to the nearest code, in groups along the last dimension. All must be finite.
Quantized quantize(const Tensor& weight, const QuantizeOptions& options = {});
/// Under `jit` it fuses into a product or an `embedding`, and is not stored.
Tensor dequantize(const Quantized& weight);

/// Rounds `x` to 8 bits too, in groups of 32, so that integers can be multiplied. The result and the bias have the
/// dtype of `x`, and the gradient is that of the product with `dequantize(weight)`.
Tensor linear(const Tensor& x, const Quantized& weight, const std::optional<Tensor>& bias = std::nullopt);
/// Dequantizes only the rows that `indices` names.
Tensor embedding(const Tensor& indices, const Quantized& weight);

}  // namespace braze
#pragma GCC visibility pop
