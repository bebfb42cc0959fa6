// Losses. Unlike PyTorch, the input may broadcast to the target or the target to the input, but not both at once.
#pragma once
#include "braze/tensor.hpp"

#pragma GCC visibility push(default)
namespace braze {

/// `batchmean` is for `kl_div` alone.
enum class Reduction : uint8_t { none, mean, sum, batchmean };

struct LossOptions {
  Reduction reduction = Reduction::mean;
};
Tensor l1_loss(const Tensor& x, const Tensor& target, const LossOptions& options = {});
Tensor mse_loss(const Tensor& x, const Tensor& target, const LossOptions& options = {});

struct SmoothL1Options {
  Reduction reduction = Reduction::mean;
  double beta = 1;
};
Tensor smooth_l1_loss(const Tensor& x, const Tensor& target, const SmoothL1Options& options = {});

struct HuberOptions {
  Reduction reduction = Reduction::mean;
  double delta = 1;
};
Tensor huber_loss(const Tensor& x, const Tensor& target, const HuberOptions& options = {});

struct NllOptions {
  std::optional<Tensor> weight{};  ///< one for each class
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
};
/// `x` is [classes] or [batch, classes, ...], and `target` holds a class for each of its other positions.
Tensor nll_loss(const Tensor& x, const Tensor& target, const NllOptions& options = {});

struct CrossEntropyOptions {
  std::optional<Tensor> weight{};
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;
};
/// The same for logits. A `target` with the shape of `x` holds probabilities.
Tensor cross_entropy(const Tensor& x, const Tensor& target, const CrossEntropyOptions& options = {});

struct BinaryCrossEntropyOptions {
  std::optional<Tensor> weight{};
  Reduction reduction = Reduction::mean;
};
Tensor binary_cross_entropy(const Tensor& x, const Tensor& target, const BinaryCrossEntropyOptions& options = {});

struct BinaryLogitsOptions {
  std::optional<Tensor> weight{};
  Reduction reduction = Reduction::mean;
  std::optional<Tensor> pos_weight{};
};
Tensor binary_cross_entropy_with_logits(const Tensor& x, const Tensor& target, const BinaryLogitsOptions& options = {});

struct KlDivOptions {
  Reduction reduction = Reduction::mean;
  bool log_target = false;
};
Tensor kl_div(const Tensor& x, const Tensor& target, const KlDivOptions& options = {});

}  // namespace braze
#pragma GCC visibility pop
