// Optimizers, with PyTorch's formulas and defaults. Each is a tree, whose state is saved like a model's, and each step
// writes in place, so that it can be part of a jitted function.
#pragma once
#include <map>
#include <utility>

#include "braze/detail/differentiation.hpp"
#include "braze/detail/named_leaves.hpp"

#pragma GCC visibility push(default)
namespace braze::optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  BRAZE_FIELDS(lr, momentum, dampening, weight_decay, nesterov)
};

struct AdamOptions {
  double lr = 1e-3;
  std::pair<double, double> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  BRAZE_FIELDS(lr, betas, eps, weight_decay)
};

struct AdamWOptions {
  double lr = 1e-3;
  std::pair<double, double> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

}  // namespace braze::optim

namespace braze::detail {

using Parameters = NamedLeaves<const Tensor>;
using Moments = std::map<std::string, Tensor>;

/// What all optimizers do: count steps, and find the parameters that have a gradient.
class Optimizer {
 protected:
  explicit Optimizer(const char* name, const Parameters& model);

  struct Update {
    std::string name;
    int64_t position;            // in `steps_`
    Tensor parameter, gradient;  // the second in its compute type
    Tensor is_used;              // undefined if that is certain

    /// Writes `value` to the parameter or to a moment of it, unless the parameter was not used.
    void apply(Tensor state, const Tensor& value) const;
  };

  /// Zeros for each parameter, in its compute type.
  Moments make_moments(const Parameters& model) const;
  /// Checks everything before it counts the step.
  std::vector<Update> begin_step(const Parameters& model, const Parameters& gradients, const Tensor& rate,
                                 const Moments& moments);

  /// For each parameter, the steps that it has had a gradient in.
  Tensor steps_;  // NOLINT(*-non-private-member-variables-in-classes): the subclasses list it as a field
};

void clip_by_value(const Tensors& gradients, const Tensor& limit);
Tensor clip_by_norm(const Tensors& gradients, const Tensor& max_norm, double norm_type);

}  // namespace braze::detail

namespace braze::optim {

class SGD : detail::Optimizer {
 public:
  template <class Model>
    requires(!std::derived_from<Model, SGD>)
  explicit SGD(const Model& model, const SGDOptions& options = {}) : SGD(options, detail::name_leaves(model)) {}

  /// `rate` takes the place of `lr`, and is a run-time value. A parameter stays as it is if its gradient is undefined,
  /// or if the loss did not use it.
  template <class Model, class Gradients = Model>
  void step(const Model& model, const Gradients& gradients, const std::optional<Tensor>& rate = {}) {
    update(detail::name_leaves(model), detail::name_leaves(gradients), rate.value_or(options_.lr));
  }

  BRAZE_FIELDS(steps_, momentum_buffer_, options_)

 private:
  SGD(const SGDOptions& options, const detail::Parameters& model);
  void update(const detail::Parameters& model, const detail::Parameters& gradients, const Tensor& rate);

  detail::Moments momentum_buffer_;
  SGDOptions options_;
};

class Adam : detail::Optimizer {
 public:
  template <class Model>
    requires(!std::derived_from<Model, Adam>)
  explicit Adam(const Model& model, const AdamOptions& options = {})
      : Adam(options, false, detail::name_leaves(model)) {}

  /// As SGD's.
  template <class Model, class Gradients = Model>
  void step(const Model& model, const Gradients& gradients, const std::optional<Tensor>& rate = {}) {
    update(detail::name_leaves(model), detail::name_leaves(gradients), rate.value_or(options_.lr));
  }

  BRAZE_FIELDS(steps_, exp_avg_, exp_avg_sq_, options_, decoupled_weight_decay_)

 protected:
  Adam(const AdamOptions& options, bool is_decoupled, const detail::Parameters& model);

 private:
  void update(const detail::Parameters& model, const detail::Parameters& gradients, const Tensor& rate);

  detail::Moments exp_avg_, exp_avg_sq_;
  AdamOptions options_;
  bool decoupled_weight_decay_;
};

/// Adam that shrinks the weights themselves, and does not add to their gradients.
class AdamW : public Adam {
 public:
  template <class Model>
  explicit AdamW(const Model& model, const AdamWOptions& options = {})
      : Adam({options.lr, options.betas, options.eps, options.weight_decay}, true, detail::name_leaves(model)) {}
};

/// Scales the gradients in place, so that their joint norm is at most `max_norm`. Returns the norm that they had.
template <class Tree>
Tensor clip_grad_norm_(Tree& gradients, const Tensor& max_norm, double norm_type = 2) {
  return detail::clip_by_norm(detail::leaves_of(gradients), max_norm, norm_type);
}

template <class Tree>
void clip_grad_value_(Tree& gradients, const Tensor& clip_value) {
  detail::clip_by_value(detail::leaves_of(gradients), clip_value);
}

}  // namespace braze::optim
#pragma GCC visibility pop
