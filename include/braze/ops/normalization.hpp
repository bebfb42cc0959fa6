// Normalizations. Their parameters have the dtype of the input, or `f32` beside `f16` and `bf16`.
#pragma once
#include "braze/tensor.hpp"

#pragma GCC visibility push(default)
namespace braze {

struct NormOptions {
  std::optional<Tensor> weight{};
  std::optional<Tensor> bias{};
  double eps = 1e-5;
};
/// Over the last dimensions of `x`, which must be `normalized_shape`.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const NormOptions& options = {});
/// These and `batch_norm` take [batch, channels, ...]. Unlike PyTorch, `instance_norm` keeps no running statistics.
Tensor group_norm(const Tensor& x, const Dim& num_groups, const NormOptions& options = {});
Tensor instance_norm(const Tensor& x, const NormOptions& options = {});

struct RmsNormOptions {
  std::optional<Tensor> weight{};
  std::optional<double> eps{};  ///< the machine epsilon of `f32` or `f64` if not given
};
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const RmsNormOptions& options = {});

struct BatchNormOptions {
  std::optional<Tensor> weight{};
  std::optional<Tensor> bias{};
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
};
/// In training it uses the statistics of the batch, and updates the running ones in place if they are given.
Tensor batch_norm(const Tensor& x, const std::optional<Tensor>& running_mean, const std::optional<Tensor>& running_var,
                  const BatchNormOptions& options = {});

struct NormalizeOptions {
  double p = 2;
  Dims dim = 1;
  double eps = 1e-12;
};
Tensor normalize(const Tensor& x, const NormalizeOptions& options = {});
Tensor cosine_similarity(const Tensor& a, const Tensor& b, int64_t dim = 1, double eps = 1e-8);

}  // namespace braze
#pragma GCC visibility pop
