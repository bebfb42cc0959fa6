#include "braze/ops.hpp"
#include "frontend/ops/common/positions.hpp"
#include "frontend/tracing/own_derivative.hpp"

namespace braze {

using namespace frontend;

namespace {

Tensor reduced(const Tensor& losses, Reduction reduction, DType dtype) {
  if (reduction == Reduction::batchmean) reject("the reduction must be none, mean or sum");
  if (reduction == Reduction::none) return cast(losses, dtype);
  return cast(reduction == Reduction::sum ? sum(losses) : mean(losses), dtype);
}

/// One side may repeat to fit the other. If both would, as [n, 1] and [n] do, every input would meet every target.
Promoted paired(const Tensor& x, const Tensor& target) {
  Promoted in{x, target};
  const Dim count = in[0].numel();
  auto repeats = [&](const Tensor& side) { return !known_equal(side.numel(), count) && side.numel() != count; };
  if (!known_equal(target.numel(), count) && repeats(x) && repeats(target)) {
    reject("the input has shape {} and the target {}, so both would broadcast, to {}. Give them one shape.",
           show(x.shape()), show(target.shape()), show(in[0].shape()));
  }
  return in;
}

/// `formula` gets the two in their compute type.
template <class Formula>
Tensor pointwise_loss(const Tensor& x, const Tensor& target, Reduction reduction, const Formula& formula) {
  const Promoted in = paired(x, target);
  require_floating_point(in[0]);
  return reduced(formula(in[0], in[1]), reduction, in.dtype());
}

/// Quadratic up to `knee`, and from there on straight with that slope.
Tensor huber(const Tensor& difference, double knee) {
  const Tensor distance = abs(difference);
  return where(distance < knee, 0.5 * square(distance), knee * (distance - 0.5 * knee));
}

int class_dim(const Tensor& x) {
  require_floating_point(x);
  require_rank(x, "input", 1);
  return x.dim() == 1 ? 0 : 1;
}

/// Log-probabilities in the compute type, each times the weight of its class.
Tensor weighted(const Tensor& scores, const std::optional<Tensor>& weight, DType dtype) {
  if (!weight) return scores;
  const int dim = class_dim(scores);
  require_dtype(*weight, "weight", dtype);
  require_shape(*weight, "weight", {scores.size(dim)});
  return scores * along(*weight, dim, scores.dim());
}

/// Takes `smoothing` of the probability from each target, and spreads it over all classes.
Tensor class_loss(const Tensor& scores, const Tensor& target, const NllOptions& options, double smoothing,
                  DType dtype) {
  const int dim = class_dim(scores);
  const Dim classes = scores.size(dim);
  if (target.dtype() != u8) require_index(target);
  const Shape shape = spliced(scores.shape(), dim, dim + 1, {});
  if (!shape.empty() || target.shape() != Shape{1}) require_shape(target, "target", shape);
  const Tensor labels = reshape(cast(target, i64), shape);
  const Tensor counts = labels != options.ignore_index;
  const Tensor named = where(counts, labels, 0);
  check_index(named, classes);

  const Tensor all = weighted(scores, options.weight, dtype);
  Tensor gain = drop(gather_at(all, dim, unsqueeze(named, dim)), {dim});
  if (smoothing > 0) gain = gain * (1 - smoothing) + mean(all, dim) * smoothing;
  const Tensor losses = where(counts, -gain, 0);
  if (options.reduction != Reduction::mean) return reduced(losses, options.reduction, dtype);
  const Tensor total =
      options.weight ? sum(where(counts, take_slices(to_compute_type(*options.weight), 0, named), 0)) : sum(counts);
  return cast(sum(losses) / total, dtype);
}

/// Of the binary cross entropy of a probability and a target.
Tensors through_cross_entropy(const Tensor& g, const Tensors& in, const Tensor& /*losses*/) {
  constexpr double least_variance = 1e-12F;  // PyTorch's, which keeps the gradient finite
  return {g * ((in[0] - in[1]) / clamp_min((1 - in[0]) * in[0], least_variance)), g * -logit(in[0])};
}

Tensor times_weight(const Tensor& losses, const std::optional<Tensor>& weight) {
  return weight ? losses * spread_to(cast(*weight, losses.dtype()), losses.shape()) : losses;
}

}  // namespace

Tensor l1_loss(const Tensor& x, const Tensor& target, const LossOptions& options) {
  BRAZE_OPERATOR(l1_loss, x, target, options);
  reject_boolean(x.dtype());
  reject_boolean(target.dtype());
  const Promoted in = paired(x, target);
  return reduced(abs(in[0] - in[1]), options.reduction,
                 options.reduction == Reduction::sum && ir::is_integer(in.dtype()) ? i64 : ir::real_type(in.dtype()));
}

Tensor mse_loss(const Tensor& x, const Tensor& target, const LossOptions& options) {
  BRAZE_OPERATOR(mse_loss, x, target, options);
  return pointwise_loss(x, target, options.reduction, [](const Tensor& a, const Tensor& b) { return square(a - b); });
}

Tensor smooth_l1_loss(const Tensor& x, const Tensor& target, const SmoothL1Options& options) {
  BRAZE_OPERATOR(smooth_l1_loss, x, target, options);
  if (options.beta == 0) return l1_loss(x, target, {options.reduction});
  if (!(options.beta > 0)) reject("beta must not be negative, and is {}", options.beta);
  return pointwise_loss(x, target, options.reduction,
                        [&](const Tensor& a, const Tensor& b) { return huber(a - b, options.beta) / options.beta; });
}

Tensor huber_loss(const Tensor& x, const Tensor& target, const HuberOptions& options) {
  BRAZE_OPERATOR(huber_loss, x, target, options);
  if (!(options.delta > 0)) reject("delta must be positive, and is {}", options.delta);
  require_floating_point(x);
  auto formula = [&](const Tensor& a, const Tensor& b) { return huber(a - b, options.delta); };
  return cast(pointwise_loss(x, target, options.reduction, formula), x.dtype());
}

Tensor nll_loss(const Tensor& x, const Tensor& target, const NllOptions& options) {
  BRAZE_OPERATOR(nll_loss, x, target, options);
  return class_loss(to_compute_type(x), target, options, 0, x.dtype());
}

Tensor cross_entropy(const Tensor& x, const Tensor& target, const CrossEntropyOptions& options) {
  BRAZE_OPERATOR(cross_entropy, x, target, options);
  const double smoothing = options.label_smoothing;
  if (!(smoothing >= 0 && smoothing <= 1)) reject("label_smoothing must be from 0 to 1, and is {}", smoothing);
  const int dim = class_dim(x);
  const Tensor scores = log_softmax(to_compute_type(x), dim);
  if (target.dim() != x.dim() || !is_floating_point(target.dtype()))
    return class_loss(scores, target, {options.weight, options.ignore_index, options.reduction}, smoothing, x.dtype());

  require_shape(target, "target", x.shape());
  if (options.ignore_index >= 0) reject("ignore_index needs a target of classes, and not of probabilities");
  const Tensor probabilities = to_compute_type(target) * (1 - smoothing) + Tensor(smoothing) / x.size(dim);
  const Tensor weight = options.weight.value_or(x);
  const Tensor gains = sum(weighted(scores, options.weight, weight.dtype()) * probabilities, dim);
  return -reduced(gains, options.reduction, result_type({x, target, weight}));
}

Tensor binary_cross_entropy(const Tensor& x, const Tensor& target, const BinaryCrossEntropyOptions& options) {
  BRAZE_OPERATOR(binary_cross_entropy, x, target, options);
  require_shape(target, "target", x.shape());
  require_dtype(target, "target", x.dtype());
  return pointwise_loss(x, target, options.reduction, [&](const Tensor& p, const Tensor& t) {
    check((p >= 0) & (p <= 1), "an element of the input is not between 0 and 1");
    check((t >= 0) & (t <= 1), "an element of the target is not between 0 and 1");
    constexpr double lowest_log = -100;  // PyTorch's, which keeps the loss finite
    const Tensor losses = (t - 1) * clamp_min(log1p(-p), lowest_log) - t * clamp_min(log(p), lowest_log);
    return times_weight(with_derivative(losses, {p, t}, through_cross_entropy), options.weight);
  });
}

Tensor binary_cross_entropy_with_logits(const Tensor& x, const Tensor& target, const BinaryLogitsOptions& options) {
  BRAZE_OPERATOR(binary_cross_entropy_with_logits, x, target, options);
  require_shape(target, "target", x.shape());
  require_floating_point(x);
  require_floating_point(target);
  const Tensor losses =
      pointwise_loss(to_compute_type(x), target, options.reduction, [&](const Tensor& logits, const Tensor& t) {
        const Tensor boost = options.pos_weight ? times_weight(t, options.pos_weight) + (1 - t) : 1;
        return times_weight((1 - t) * logits - boost * logsigmoid(logits), options.weight);
      });
  return cast(losses, target.dtype());
}

Tensor kl_div(const Tensor& x, const Tensor& target, const KlDivOptions& options) {
  BRAZE_OPERATOR(kl_div, x, target, options);
  require_floating_point(x);
  require_floating_point(target);
  const bool is_per_batch = options.reduction == Reduction::batchmean;
  const Tensor loss = pointwise_loss(
      x, target, is_per_batch ? Reduction::sum : options.reduction,
      [&](const Tensor& a, const Tensor& t) { return options.log_target ? exp(t) * (t - a) : xlogy(t, t) - t * a; });
  return is_per_batch && x.dim() > 0 ? loss / x.size(0) : loss;
}

}  // namespace braze
