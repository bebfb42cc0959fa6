#include "braze/optim/gradients.hpp"

#include <cmath>

#include "braze/ops.hpp"
#include "frontend/ops/common/operands.hpp"

namespace braze {

using namespace frontend;

namespace {

/// Where the gradient at that position is to be added: at the first place of its weight, if that is among these.
size_t owner_of(const Tensors& gradients, size_t position) {
  const auto [is_unused, tie, distance] = mark_of(gradients[position]);
  if (distance == 0 || std::cmp_greater(distance, position)) return position;
  const GradientMark first = mark_of(gradients[position - distance]);
  return first.tie == tie && first.distance == 0 ? position - distance : position;
}

/// Moves the whole gradient of a tied weight to its first place.
void merge_ties(Tensors gradients) {
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (owner_of(gradients, i) == i) continue;
    gradients[owner_of(gradients, i)].add_(gradients[i]);
    gradients[i].zero_();
  }
}

void require_as_many(const Tensors& own, const Tensors& given) {
  if (own.size() != given.size()) reject("needs a tree of {} tensors, and got {}", own.size(), given.size());
}

}  // namespace

Tensor detail::clip_by_norm(const Tensors& gradients, const Tensor& max_norm, double norm_type) {
  constexpr double least_norm = 1e-6;  // PyTorch's, against a division by zero
  BRAZE_DOOR(direct, "clip_grad_norm_", clip_by_norm, gradients, max_norm, norm_type);
  require_rank(max_norm, "max_norm", 0, 0);
  if (!(norm_type > 0)) reject("norm_type must be positive, and is {}", norm_type);
  merge_ties(gradients);
  const bool is_maximum = std::isinf(norm_type);
  std::optional<Tensor> total;
  for (const Tensor& each : gradients) {
    if (!each.defined()) continue;
    require_inexact(each);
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
  merge_ties(gradients);
  for (Tensor each : gradients) {
    if (each.defined()) each.clamp_(-limit, limit);
  }
}

// After those comes one for the total weight.
Tensors detail::make_sums(const Primals& model) {
  Tensors sums;
  Device device = cpu;
  for (size_t i = 0; i < model.leaves.size(); ++i) {
    const Tensor& leaf = model.leaves[i];
    const bool is_trained = leaf.defined() && !model.is_buffer[i] && ir::is_inexact(leaf.dtype());
    sums.push_back(is_trained ? zeros_like(leaf, {compute_type(leaf.dtype())}) : Tensor());
    if (is_trained) device = leaf.device();
  }
  sums.push_back(zeros({}, {f64, device}));
  return sums;
}

void detail::accumulate(const Tensors& sums, const Tensor& total, const Tensors& gradients, const Tensor& weight) {
  BRAZE_DOOR(direct, "Accumulator", accumulate, sums, total, gradients, weight);
  require_as_many(sums, gradients);
  require_rank(weight, "weight", 0, 0);
  for (size_t i = 0; i < sums.size(); ++i) {
    if (sums[i].defined() && gradients[i].defined()) require_shape(gradients[i], "gradient", sums[i].shape());
  }
  for (size_t i = 0; i < sums.size(); ++i) {
    Tensor sum = sums[owner_of(gradients, i)];
    if (sum.defined() && gradients[i].defined()) sum.add_(cast(gradients[i], sum.dtype()) * weight);
  }
  Tensor(total).add_(weight);
}

Tensors detail::take_means(const Tensors& sums, const Tensor& total) {
  BRAZE_DOOR(direct, "Accumulator", take_means, sums, total);
  Tensors means = sums;
  for (Tensor& each : means) {
    if (!each.defined()) continue;
    Tensor sum = std::exchange(each, each / cast(where(total == 0, 1, total), each.dtype()));
    resolve(each).gradient.is_unused = true;
    sum.zero_();
  }
  Tensor(total).zero_();
  return means;
}

optim::GradScaler::GradScaler(const GradScalerOptions& options)
    : scale_(full({}, options.init_scale, {f32, options.device})),
      growth_tracker_(zeros({}, {i64, options.device})),
      growth_factor_(options.growth_factor),
      backoff_factor_(options.backoff_factor),
      growth_interval_(options.growth_interval) {
  if (!(options.init_scale > 0 && growth_factor_ > 1 && backoff_factor_ > 0 && backoff_factor_ < 1 &&
        growth_interval_ > 0))
    fail("GradScaler: all options must be positive, growth_factor above 1, and backoff_factor below");
}

Tensor optim::GradScaler::scale(const Tensor& loss) const { return loss.to(compute_type(loss.dtype())) * scale_; }

Tensor optim::GradScaler::unscale_leaves(const Tensors& gradients) const {
  if (is_outermost()) {
    auto define = [](const GradScaler& self, const Tensors& given) { return self.unscale_leaves(given); };
    return enter("GradScaler", define, *this, gradients);
  }
  Tensor are_finite = ones_like(scale_, {boolean});
  for (const Tensor& each : gradients) {
    if (!each.defined()) continue;
    if (each.dtype() == f16) reject("gradients in f16 would vanish again. Keep the weights in f32, and use Autocast.");
    are_finite = are_finite & all(isfinite(each));
  }
  for (Tensor each : gradients) {
    if (each.defined()) each.div_(scale_);
  }
  const Tensor streak = where(are_finite, growth_tracker_ + 1, 0);
  const Tensor is_due = streak >= growth_interval_;
  const Tensor grown = scale_ * growth_factor_;
  Tensor(scale_).copy_(where(are_finite, where(is_due & isfinite(grown), grown, scale_), scale_ * backoff_factor_));
  Tensor(growth_tracker_).copy_(where(is_due, 0, streak));
  return are_finite;
}

// All are computed before any is written, so a tied weight moves once.
void detail::blend_into(const Tensors& average, const Tensors& model, const Tensor& decay) {
  BRAZE_DOOR(direct, "update_average_", blend_into, average, model, decay);
  require_as_many(average, model);
  require_rank(decay, "decay", 0, 0);
  frontend::check((decay >= 0) & (decay <= 1), "the decay must be from 0 to 1");
  std::vector<std::pair<Tensor, Tensor>> writes;
  for (size_t i = 0; i < average.size(); ++i) {
    if (!average[i].defined() || !model[i].defined()) continue;
    require_shape(model[i], "model's tensor", average[i].shape());
    const Tensor old = to_compute_type(average[i]);
    writes.emplace_back(average[i], ir::is_inexact(old.dtype()) ? old + (model[i] - old) * (1 - decay) : model[i]);
  }
  for (auto& [target, value] : writes) target.copy_(value);
}

}  // namespace braze
