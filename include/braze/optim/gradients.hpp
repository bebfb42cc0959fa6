// What happens to gradients before a step, and to weights after it. All of it can be part of a jitted function.
#pragma once
#include "braze/detail/differentiation.hpp"

#pragma GCC visibility push(default)
namespace braze::detail {

void clip_by_value(const Tensors& gradients, const Tensor& limit);
Tensor clip_by_norm(const Tensors& gradients, const Tensor& max_norm, double norm_type);
/// Zeros in the compute type for each leaf that can have a gradient.
Tensors make_sums(const Primals& model);
void accumulate(const Tensors& sums, const Tensor& total, const Tensors& gradients, const Tensor& weight);
Tensors take_means(const Tensors& sums, const Tensor& total);
void blend_into(const Tensors& average, const Tensors& model, const Tensor& decay);

}  // namespace braze::detail

namespace braze::optim {

/// Scales the gradients in place, so that their joint norm is at most `max_norm`. Returns the norm that they had.
template <class Tree>
Tensor clip_grad_norm_(Tree& gradients, const Tensor& max_norm, double norm_type = 2) {
  return detail::clip_by_norm(detail::leaves_of(gradients), max_norm, norm_type);
}

template <class Tree>
void clip_grad_value_(Tree& gradients, const Tensor& clip_value) {
  detail::clip_by_value(detail::leaves_of(gradients), clip_value);
}

/// Sums the gradients of several batches for one step. It is a tree.
template <class Model>
class Accumulator {
 public:
  explicit Accumulator(const Model& model) : Accumulator(model, detail::make_sums(detail::Primals(model))) {}

  /// Where batches differ in size, pass that as `weight`.
  void add(const Model& gradients, const Tensor& weight = 1) {
    detail::accumulate(detail::leaves_of(sums_), total_, detail::leaves_of(gradients), weight);
  }
  /// Their weighted mean, after which it starts anew. A weight whose mean is all zeros counts as unused.
  Model take() { return detail::with_leaves(sums_, detail::take_means(detail::leaves_of(sums_), total_)); }

  BRAZE_FIELDS(sums_, total_)

 private:
  Accumulator(const Model& model, const detail::Tensors& zeros)
      : sums_(detail::with_leaves(model, zeros)), total_(zeros.back()) {}

  Model sums_;
  Tensor total_;
};

struct GradScalerOptions {
  double init_scale = 65536;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  int64_t growth_interval = 2000;
  Device device{};
};

/// Loss scaling, which keeps small gradients from vanishing in `f16`. It is a tree.
class GradScaler {
 public:
  explicit GradScaler(const GradScalerOptions& options = {});

  /// What to differentiate in the place of the loss.
  Tensor scale(const Tensor& loss) const;
  /// Divides the gradients in place, and adapts the scale. Returns whether all are finite: pass that to `step`.
  template <class Tree>
  [[nodiscard]] Tensor unscale_(Tree& gradients) {
    return unscale_leaves(detail::leaves_of(gradients));
  }
  const Tensor& get_scale() const { return scale_; }

  BRAZE_FIELDS(scale_, growth_tracker_, growth_factor_, backoff_factor_, growth_interval_)

 private:
  Tensor unscale_leaves(const detail::Tensors& gradients) const;

  Tensor scale_, growth_tracker_;
  double growth_factor_, backoff_factor_;
  int64_t growth_interval_;
};

/// `average = decay * average + (1 - decay) * model`, in place. Integers are copied. Start with `clone(model)`.
template <class Model>
void update_average_(Model& average, const Model& model, const Tensor& decay) {
  detail::blend_into(detail::leaves_of(average), detail::leaves_of(model), decay);
}

}  // namespace braze::optim
#pragma GCC visibility pop
