#include "braze/optim.hpp"

#include <cmath>

#include "braze/ops.hpp"
#include "frontend/ops/common/operands.hpp"
#include "frontend/tracing/overlap.hpp"
#include "ir/text/text.hpp"

namespace braze {

using namespace frontend;
using detail::Parameters;

namespace {

bool is_trained(const Parameters::Leaf& leaf) {
  return !leaf.is_buffer && leaf.tensor->defined() && is_floating_point(leaf.tensor->dtype());
}

void require_not_negative(std::initializer_list<std::pair<std::string_view, double>> options) {
  for (const auto& [name, value] : options) {
    if (!(value >= 0)) reject("{} must not be negative, and is {}", name, value);
  }
}

/// Each place would get only a part of the gradient, which is wrong for its norm and for Adam's moments.
[[noreturn]] void reject_tie(const std::string& first, const std::string& second) {
  reject("{} and {} share their elements. Keep a tied weight in the model once, and use it twice.",
         ir::quote_name(first), ir::quote_name(second));
}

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
void enter_step(const char* name, const Optimizer& optimizer, const Parameters& model, const Parameters& gradients,
                const Tensor& rate) {
  auto define = [](const Optimizer& self, const Weights& weights, const Weights& slopes, const Tensor& step) {
    (Optimizer(self).*update)(to_parameters(weights), to_parameters(slopes), step);
  };
  enter(name, define, optimizer, to_weights(model), to_weights(gradients), rate);
}

}  // namespace

detail::Optimizer::Optimizer(const char* name, const Parameters& model) {
  const OperatorScope scope(name);
  std::vector<const TensorImpl*> weights;
  std::vector<std::string> names;
  for (const Parameters::Leaf& leaf : model.leaves) {
    if (!is_trained(leaf)) continue;
    weights.push_back(is_tracing() ? nullptr : &resolve(*leaf.tensor));
    names.push_back(leaf.name);
  }
  if (weights.empty()) reject("the model has no floating-point tensor to train. Does its BRAZE_FIELDS list them?");
  for (const Overlap& overlap : find_overlaps(weights, std::vector(weights.size(), true))) {
    if (overlap.input != overlap.leader) reject_tie(names[overlap.leader], names[overlap.input]);
  }
  steps_ = zeros({std::ssize(weights)}, {i64, std::ranges::find_if(model.leaves, is_trained)->tensor->device()});
}

void detail::Optimizer::Update::apply(Tensor state, const Tensor& value) const {
  state.copy_(is_used.defined() ? where(is_used, value, state) : value);
}

detail::Moments detail::Optimizer::make_moments(const Parameters& model) const {
  Moments moments;
  for (const Parameters::Leaf& leaf : model.leaves) {
    if (is_trained(leaf)) moments[leaf.name] = zeros_like(*leaf.tensor, {compute_type(leaf.tensor->dtype())});
  }
  return moments;
}

std::vector<detail::Optimizer::Update> detail::Optimizer::begin_step(const Parameters& model,
                                                                     const Parameters& gradients, const Tensor& rate,
                                                                     const Moments& moments) {
  require_rank(rate, "rate", 0, 0);
  if (!std::ranges::equal(model.leaves, gradients.leaves, {}, &Parameters::Leaf::name, &Parameters::Leaf::name))
    reject("the gradients must have the structure of the model");
  const int64_t count = std::ranges::count_if(model.leaves, is_trained);
  if (steps_.size(0) != count)
    reject("the optimizer was made for {} parameters, and got {}", show(steps_.size(0)), count);
  std::vector<Update> updates;
  std::map<const TensorImpl*, std::string> owners;
  for (size_t i = 0; i < model.leaves.size(); ++i) {
    if (!is_trained(model.leaves[i])) continue;
    const std::string& name = model.leaves[i].name;
    const Tensor& parameter = *model.leaves[i].tensor;
    const Tensor& gradient = *gradients.leaves[i].tensor;
    if (const auto [owner, is_new] = owners.emplace(&resolve(parameter), name); !is_new)
      reject_tie(owner->second, name);
    if (!gradient.defined()) continue;
    const auto moment = moments.find(name);
    if (!moments.empty() && (moment == moments.end() || moment->second.shape() != parameter.shape()))
      reject("the optimizer was made for a model with no {} of shape {}", ir::quote_name(name),
             show(parameter.shape()));
    require_shape(gradient, "gradient of " + ir::quote_name(name), parameter.shape());
    require_writable(parameter);
    updates.push_back({name, std::ssize(owners) - 1, parameter, cast(gradient, compute_type(parameter.dtype())),
                       is_marked_unused(gradient) ? any(gradient != 0) : Tensor()});
  }
  if (std::ssize(updates) == count && std::ranges::none_of(updates, &Tensor::defined, &Update::is_used)) {
    steps_.add_(1);
  } else {
    for (const Update& update : updates)
      select(steps_, 0, update.position).add_(update.is_used.defined() ? update.is_used : 1);
  }
  return updates;
}

optim::SGD::SGD(const SGDOptions& options, const Parameters& model) : Optimizer("SGD", model), options_(options) {
  const OperatorScope scope("SGD");
  require_not_negative({{"lr", options.lr}, {"momentum", options.momentum}, {"weight_decay", options.weight_decay}});
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0))
    reject("nesterov needs a momentum, and no dampening");
  if (options.momentum != 0) momentum_buffer_ = make_moments(model);
}

void optim::SGD::update(const Parameters& model, const Parameters& gradients, const Tensor& rate) {
  if (is_outermost()) return enter_step<&SGD::update>("SGD", *this, model, gradients, rate);
  for (const Update& update : begin_step(model, gradients, rate, momentum_buffer_)) {
    const auto& [name, position, parameter, gradient, is_used] = update;
    const Tensor wide = to_compute_type(parameter);
    Tensor direction = options_.weight_decay == 0 ? gradient : gradient + wide * options_.weight_decay;
    if (!momentum_buffer_.empty()) {
      Tensor& velocity = momentum_buffer_.at(name);
      // The first gradient is not damped.
      const Tensor share = options_.dampening == 0 ? direction
                                                   : where(select(steps_, 0, position) == 1, direction,
                                                           direction * (1 - options_.dampening));
      update.apply(velocity, velocity * options_.momentum + share);
      direction = options_.nesterov ? direction + velocity * options_.momentum : velocity;
    }
    update.apply(parameter, wide - direction * rate);
  }
}

optim::Adam::Adam(const AdamOptions& options, bool is_decoupled, const Parameters& model)
    : Optimizer(is_decoupled ? "AdamW" : "Adam", model), options_(options), decoupled_weight_decay_(is_decoupled) {
  const OperatorScope scope(is_decoupled ? "AdamW" : "Adam");
  require_not_negative({{"lr", options.lr}, {"eps", options.eps}, {"weight_decay", options.weight_decay}});
  const auto [first, second] = options.betas;
  if (!(first >= 0 && first < 1 && second >= 0 && second < 1))
    reject("the betas must be at least 0 and below 1, and are {} and {}", first, second);
  exp_avg_ = make_moments(model);
  exp_avg_sq_ = make_moments(model);
}

void optim::Adam::update(const Parameters& model, const Parameters& gradients, const Tensor& rate) {
  const char* title = decoupled_weight_decay_ ? "AdamW" : "Adam";
  if (is_outermost()) return enter_step<&Adam::update>(title, *this, model, gradients, rate);
  std::vector<Update> updates = begin_step(model, gradients, rate, exp_avg_);
  const auto [first, second] = options_.betas;
  const Tensor count = steps_.to(f64);
  const Tensor step_sizes = rate / (1 - pow(first, count));
  const Tensor corrections = rsqrt(1 - pow(second, count));
  const Tensor shrinkage = 1 - rate.to(f64) * options_.weight_decay;
  for (Update& update : updates) {
    auto& [name, position, parameter, gradient, is_used] = update;
    Tensor wide = to_compute_type(parameter);
    if (options_.weight_decay != 0 && decoupled_weight_decay_) wide = wide * shrinkage;
    if (options_.weight_decay != 0 && !decoupled_weight_decay_) gradient = gradient + wide * options_.weight_decay;
    Tensor& average = exp_avg_.at(name);
    Tensor& squares = exp_avg_sq_.at(name);
    update.apply(average, average + (gradient - average) * (1 - first));
    update.apply(squares, squares * second + square(gradient) * (1 - second));
    auto own = [&, at = position](const Tensor& all) { return cast(select(all, 0, at), wide.dtype()); };
    update.apply(parameter, wide - own(step_sizes) * average / (sqrt(squares) * own(corrections) + options_.eps));
  }
}

Tensor detail::clip_by_norm(const Tensors& gradients, const Tensor& max_norm, double norm_type) {
  constexpr double least_norm = 1e-6;  // PyTorch's, against a division by zero
  BRAZE_DOOR(direct, "clip_grad_norm_", clip_by_norm, gradients, max_norm, norm_type);
  require_rank(max_norm, "max_norm", 0, 0);
  if (!(norm_type > 0)) reject("norm_type must be positive, and is {}", norm_type);
  const bool is_maximum = std::isinf(norm_type);
  std::optional<Tensor> total;
  for (const Tensor& each : gradients) {
    if (!each.defined()) continue;
    require_floating_point(each);
    const Tensor sizes = abs(to_compute_type(each));
    const Tensor own = is_maximum ? reduce(ir::Combine::max, sizes, wrap_dims(all_dims, sizes.dim()), false)
                                  : sum(pow(sizes, norm_type));
    total = is_maximum ? maximum(total.value_or(0), own) : total.value_or(0) + own;
  }
  if (!total) return zeros({});
  Tensor norm = is_maximum ? *total : pow(*total, 1 / norm_type);
  const Tensor factor = clamp_max(max_norm / (norm + least_norm), 1);
  for (Tensor each : gradients) {
    if (each.defined()) each.copy_(to_compute_type(each) * factor);
  }
  return norm;
}

void detail::clip_by_value(const Tensors& gradients, const Tensor& limit) {
  BRAZE_DOOR(direct, "clip_grad_value_", clip_by_value, gradients, limit);
  for (Tensor each : gradients) {
    if (each.defined()) each.clamp_(-limit, limit);
  }
}

}  // namespace braze
