#pragma once
#include "braze/optim/optimizers.hpp"

#pragma GCC visibility push(default)
namespace braze::optim {

struct LBFGSOptions {
  double lr = 1;  ///< the length that each line search tries first
  int64_t max_iter = 20;
  double tolerance_grad = 1e-7;
  double tolerance_change = 1e-9;
  int64_t history_size = 100;
  BRAZE_FIELDS(lr, max_iter, tolerance_grad, tolerance_change, history_size)
};

/// For smooth losses over all the data. Unlike PyTorch's, it always searches a line for the strong Wolfe conditions.
/// It is a tree, and keeps two vectors of the model's size for each step of its history.
class LBFGS {
 public:
  template <class Model>
    requires(!std::derived_from<Model, LBFGS>)
  explicit LBFGS(const Model& model, const LBFGSOptions& options = {}) : LBFGS(options, detail::name_leaves(model)) {}

  /// Up to `max_iter` iterations, in place. `evaluate()` gives the pair of the loss and the gradients at the model's
  /// present weights. Returns the loss that it has reached. Jit `evaluate`, since this cannot be.
  template <class Model, class Evaluate>
  double step(const Model& model, const Evaluate& evaluate) {
    const detail::Parameters weights = detail::name_leaves(model);
    return descend(weights, [&] {
      const auto [loss, gradients] = evaluate();
      return std::pair(loss.template item<double>(), flatten_gradients(weights, detail::name_leaves(gradients)));
    });
  }

  BRAZE_FIELDS(moves_, changes_, pairs_, options_)

 private:
  LBFGS(const LBFGSOptions& options, const detail::Parameters& model);

  static Tensor flatten_gradients(const detail::Parameters& model, const detail::Parameters& gradients);
  double descend(const detail::Parameters& model, const std::function<std::pair<double, Tensor>()>& evaluate);
  Tensor find_direction(const Tensor& gradient) const;

  Tensor moves_, changes_;  // of the weights and of the gradient, as a ring of rows
  int64_t pairs_ = 0;       // how many have been written
  LBFGSOptions options_;
};

}  // namespace braze::optim
#pragma GCC visibility pop
