// Activations and normalizations.
#pragma once
#include <optional>

#include "braze/tensor.hpp"

#pragma GCC visibility push(default)
namespace braze {

Tensor relu(const Tensor& x);
Tensor silu(const Tensor& x);

enum class Approximate : uint8_t { none, tanh };
struct GeluOptions {
  Approximate approximate = Approximate::none;
};
Tensor gelu(const Tensor& x, const GeluOptions& options = {});

Tensor softmax(const Tensor& x, int64_t dim);
Tensor log_softmax(const Tensor& x, int64_t dim);

struct LayerNormOptions {
  std::optional<Tensor> weight{};
  std::optional<Tensor> bias{};
  double eps = 1e-5;
};
/// Normalizes over the last dimensions of `x`, which must be `normalized_shape`.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const LayerNormOptions& options = {});

}  // namespace braze
#pragma GCC visibility pop
