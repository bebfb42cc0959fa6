// Each optimizer's own formula.
#include "braze/ops.hpp"
#include "frontend/optim/weights.hpp"

namespace braze {

using namespace frontend;
using detail::Parameters;

namespace {

/// A leaf that holds its tensor, as the door needs it.
struct Weight {
  std::string name;
  Tensor tensor;
  bool is_buffer;
};
using Weights = std::vector<Weight>;

Weights to_weights(const Parameters& parameters) {
  Weights weights;
  weights.reserve(parameters.leaves.size());
  for (const auto& [name, tensor, is_buffer] : parameters.leaves) weights.emplace_back(name, *tensor, is_buffer);
  return weights;
}

Parameters to_parameters(const Weights& weights) {
  Parameters parameters;
  for (const auto& [name, tensor, is_buffer] : weights) parameters.leaves.push_back({name, &tensor, is_buffer});
  return parameters;
}

/// A copy of an optimizer shares its state.
template <auto update, class Optimizer>
void enter_step(const char* name, const Optimizer& optimizer, const detail::Optimizer::Step& step) {
  auto define = [](const Optimizer& self, const Weights& weights, const Weights& slopes, const Tensor& rate,
                   const std::optional<Tensor>& only_if) {
    (Optimizer(self).*update)({to_parameters(weights), to_parameters(slopes), rate, only_if});
  };
  enter(name, define, optimizer, to_weights(step.model), to_weights(step.gradients), step.rate, step.only_if);
}

Tensor times(const Tensor& rate, double factor) { return factor == 1 ? rate : rate * factor; }

}  // namespace

optim::SGD::SGD(const SGDOptions& options, const Groups& groups, const Parameters& model)
    : OptimizerOf("SGD", model, options.weight_decay, groups), options_(options) {
  const OperatorScope scope("SGD");
  require_not_negative({{"lr", options.lr}, {"momentum", options.momentum}, {"weight_decay", options.weight_decay}});
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0))
    reject("nesterov needs a momentum, and no dampening");
  if (options.momentum != 0) momentum_buffer_ = make_moments(model);
}

void optim::SGD::update(const Step& step) {
  if (is_outermost()) return enter_step<&SGD::update>("SGD", *this, step);
  for (const Update& update : begin_step(step, options_.weight_decay, momentum_buffer_)) {
    Tensor direction = update.decayed_gradient();
    if (!momentum_buffer_.empty()) {
      Tensor& velocity = momentum_buffer_.at(update.name);
      // The first gradient is not damped.
      const Tensor share = options_.dampening == 0 ? direction
                                                   : where(select(steps_, 0, update.position) == 1, direction,
                                                           direction * (1 - options_.dampening));
      update.apply(velocity, velocity * options_.momentum + share);
      direction = options_.nesterov ? direction + velocity * options_.momentum : velocity;
    }
    update.move_to(to_compute_type(update.parameter) - direction * times(step.rate, update.settings.lr_scale));
  }
}

optim::Adam::Adam(const AdamOptions& options, bool is_decoupled, const Groups& groups, const Parameters& model)
    : OptimizerOf(is_decoupled ? "AdamW" : "Adam", model, options.weight_decay, groups),
      options_(options),
      decoupled_weight_decay_(is_decoupled) {
  const OperatorScope scope(is_decoupled ? "AdamW" : "Adam");
  require_not_negative({{"lr", options.lr}, {"eps", options.eps}, {"weight_decay", options.weight_decay}});
  const auto [first, second] = options.betas;
  if (!(first >= 0 && first < 1 && second >= 0 && second < 1))
    reject("the betas must be at least 0 and below 1, and are {} and {}", first, second);
  exp_avg_ = make_moments(model);
  exp_avg_sq_ = make_moments(model);
}

void optim::Adam::update(const Step& step) {
  const char* title = decoupled_weight_decay_ ? "AdamW" : "Adam";
  if (is_outermost()) return enter_step<&Adam::update>(title, *this, step);
  const std::vector<Update> updates = begin_step(step, options_.weight_decay, exp_avg_);
  const auto [first, second] = options_.betas;
  const Tensor count = steps_.to(f64);
  const Tensor step_sizes = step.rate / (1 - pow(first, count));
  const Tensor corrections = rsqrt(1 - pow(second, count));
  for (const Update& update : updates) {
    const auto [lr_scale, weight_decay, frozen] = update.settings;
    Tensor wide = to_compute_type(update.parameter);
    if (weight_decay != 0 && decoupled_weight_decay_) wide = wide * (1 - step.rate.to(f64) * (lr_scale * weight_decay));
    const Tensor gradient = decoupled_weight_decay_ ? update.gradient : update.decayed_gradient();
    Tensor& average = exp_avg_.at(update.name);
    Tensor& squares = exp_avg_sq_.at(update.name);
    update.apply(average, average + (gradient - average) * (1 - first));
    update.apply(squares, squares * second + square(gradient) * (1 - second));
    auto own = [&](const Tensor& all) { return cast(select(all, 0, update.position), wide.dtype()); };
    update.move_to(wide -
                   times(own(step_sizes), lr_scale) * average / (sqrt(squares) * own(corrections) + options_.eps));
  }
}

optim::RMSprop::RMSprop(const RMSpropOptions& options, const Groups& groups, const Parameters& model)
    : OptimizerOf("RMSprop", model, options.weight_decay, groups), options_(options) {
  const OperatorScope scope("RMSprop");
  require_not_negative({{"lr", options.lr},
                        {"alpha", options.alpha},
                        {"eps", options.eps},
                        {"weight_decay", options.weight_decay},
                        {"momentum", options.momentum}});
  square_avg_ = make_moments(model);
  if (options.centered) grad_avg_ = make_moments(model);
  if (options.momentum != 0) momentum_buffer_ = make_moments(model);
}

void optim::RMSprop::update(const Step& step) {
  if (is_outermost()) return enter_step<&RMSprop::update>("RMSprop", *this, step);
  for (const Update& update : begin_step(step, options_.weight_decay, square_avg_)) {
    const Tensor gradient = update.decayed_gradient();
    Tensor spread = square_avg_.at(update.name);
    update.apply(spread, spread * options_.alpha + square(gradient) * (1 - options_.alpha));
    if (!grad_avg_.empty()) {
      Tensor& average = grad_avg_.at(update.name);
      update.apply(average, average + (gradient - average) * (1 - options_.alpha));
      spread = clamp_min(spread - square(average), 0);  // which rounding could make negative
    }
    Tensor direction = gradient / (sqrt(spread) + options_.eps);
    if (!momentum_buffer_.empty()) {
      Tensor& velocity = momentum_buffer_.at(update.name);
      update.apply(velocity, velocity * options_.momentum + direction);
      direction = velocity;
    }
    update.move_to(to_compute_type(update.parameter) - direction * times(step.rate, update.settings.lr_scale));
  }
}

}  // namespace braze
