#include "braze/optim/lbfgs.hpp"

#include <cmath>

#include "braze/ops.hpp"
#include "frontend/optim/line_search.hpp"
#include "frontend/optim/weights.hpp"

namespace braze::optim {

using namespace frontend;
using detail::Parameters;

namespace {

// A pair with less curvature, as the cosine of its angle, would spoil the estimate of the Hessian.
constexpr double least_curvature = 1e-10;

double inner(const Tensor& a, const Tensor& b) { return dot(a, b).item<double>(); }
double largest_of(const Tensor& x) { return amax(abs(x)).item<double>(); }

/// Each once, and as reals.
Tensors weights_of(const Parameters& model) {
  const OperatorScope scope("LBFGS");
  if (detail::is_tracing()) reject("reads values, so it cannot be part of a jitted function. Jit what it evaluates.");
  const TrainedWeights weights(model);
  Tensors distinct;
  for (int i = 0; i < std::ssize(weights.tensors); ++i) {
    if (weights.owners[i] == i) distinct.push_back(as_reals(weights.tensors[i]));
  }
  return distinct;
}

Tensor as_one_vector(Tensors parts) {
  for (Tensor& each : parts) each = to_compute_type(flatten(each));
  return cat(parts);
}

void write_to(const Tensors& weights, const Tensor& vector) {
  Dim start = 0;
  for (Tensor weight : weights) {
    weight.copy_(reshape(narrow(vector, 0, start, weight.numel()), weight.shape()));
    start += weight.numel();
  }
}

}  // namespace

LBFGS::LBFGS(const LBFGSOptions& options, const Parameters& model) : options_(options) {
  if (!(options.lr > 0 && options.max_iter > 0 && options.history_size > 0))
    fail("LBFGS: lr, max_iter and history_size must be positive");
  const Tensor point = as_one_vector(weights_of(model));
  moves_ = zeros({options.history_size, point.numel()}, {point.dtype(), point.device()});
  changes_ = zeros_like(moves_);
}

Tensor LBFGS::flatten_gradients(const Parameters& model, const Parameters& gradients) {
  const OperatorScope scope("LBFGS");
  require_structure_of(model, gradients);
  const TrainedWeights weights(model);
  std::map<int, Tensor> sums;
  for (size_t i = 0; i < weights.tensors.size(); ++i) {
    const Tensor& weight = weights.tensors[i];
    const Tensor& given = *gradients.leaves[weights.places[i]].tensor;
    if (given.defined()) require_shape(given, "gradient", weight.shape());
    const Tensor share = as_reals(given.defined() ? cast(given, weight.dtype()) : zeros_like(weight));
    if (const auto [sum, is_new] = sums.emplace(weights.owners[i], share); !is_new) sum->second = sum->second + share;
  }
  return as_one_vector({std::views::values(sums).begin(), std::views::values(sums).end()});
}

// The two-loop recursion, from the newest pair to the oldest and back.
Tensor LBFGS::find_direction(const Tensor& gradient) const {
  const auto rows = static_cast<int64_t>(moves_.size(0));
  auto pair_at = [&](int64_t age) {
    return std::pair(moves_[(pairs_ - 1 - age) % rows], changes_[(pairs_ - 1 - age) % rows]);
  };
  Tensor direction = -gradient;
  Tensors shares;
  for (int64_t age = 0; age < std::min(pairs_, rows); ++age) {
    const auto [move, change] = pair_at(age);
    direction = direction - shares.emplace_back(dot(move, direction) / dot(move, change)) * change;
  }
  for (int64_t age = std::ssize(shares) - 1; age >= 0; --age) {
    const auto [move, change] = pair_at(age);
    if (age + 1 == std::ssize(shares)) {
      const auto [last_move, last_change] = pair_at(0);
      direction = direction * (dot(last_move, last_change) / dot(last_change, last_change));
    }
    direction = direction + (shares[age] - dot(change, direction) / dot(move, change)) * move;
  }
  return direction;
}

double LBFGS::descend(const Parameters& model, const std::function<std::pair<double, Tensor>()>& evaluate) {
  const Tensors weights = weights_of(model);
  Tensor point = as_one_vector(weights);
  if (point.numel() != moves_.size(1))
    fail("LBFGS: it was made for {} elements, and the model has {}", show(moves_.size(1)), show(point.numel()));
  Trial here;
  std::tie(here.loss, here.gradient) = evaluate();
  if (!std::isfinite(here.loss + largest_of(here.gradient)))
    fail("LBFGS: the loss or its gradient is not finite at the start");

  for (int64_t count = 0; count < options_.max_iter && largest_of(here.gradient) > options_.tolerance_grad; ++count) {
    const Tensor direction = find_direction(here.gradient);
    here = {0, here.loss, inner(here.gradient, direction), here.gradient};
    auto try_length = [&](double length) {
      write_to(weights, point + direction * length);
      const auto [loss, gradient] = evaluate();
      return Trial{length, loss, inner(gradient, direction), gradient};
    };
    // With no history, nothing says how long a step should be.
    const double length = options_.lr * (pairs_ > 0 ? 1 : std::min(1.0, 1 / sum(abs(direction)).item<double>()));
    Trial next = here;
    try {
      if (here.slope < 0)
        next = search_line(try_length, here, length, options_.tolerance_change / largest_of(direction));
    } catch (...) {
      write_to(weights, point);
      throw;
    }
    const Tensor move = direction * next.length;
    const Tensor change = next.gradient - here.gradient;
    if (next.length != 0) point = point + move;
    write_to(weights, point);
    if (inner(move, change) > least_curvature * std::sqrt(inner(move, move) * inner(change, change))) {
      const Dim row = pairs_++ % moves_.size(0);
      moves_[row] = move, changes_[row] = change;
    }
    if (next.length == 0 && std::exchange(pairs_, 0) > 0) continue;  // the history has misled it
    const double gain = here.loss - next.loss;
    here = next;
    if (gain <= options_.tolerance_change || largest_of(move) <= options_.tolerance_change) break;
  }
  return here.loss;
}

}  // namespace braze::optim
