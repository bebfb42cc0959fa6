#include "braze/optim/schedules.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "frontend/tensor/operator_scope.hpp"

namespace braze::optim {
namespace {

void require_steps(const char* name, int64_t steps, int64_t least) {
  if (steps < least) frontend::fail("{}: needs at least {} steps, and got {}", name, least, steps);
}

double share_done(double step, double steps) { return step >= steps ? 1 : std::max(step, 0.0) / steps; }

double along_cosine(double first, double last, double share) {
  return std::lerp(first, last, (1 - std::cos(std::numbers::pi * share)) / 2);
}

}  // namespace

Schedule linear(double first, int64_t steps, double last) {
  require_steps("linear", steps, 0);
  return [=](double step) { return std::lerp(first, last, share_done(step, static_cast<double>(steps))); };
}

Schedule cosine(double first, int64_t steps, double last) {
  require_steps("cosine", steps, 0);
  return [=](double step) { return along_cosine(first, last, share_done(step, static_cast<double>(steps))); };
}

Schedule steps(double first, int64_t step_size, double gamma) {
  require_steps("steps", step_size, 1);
  return [=](int64_t step) { return first * std::pow(gamma, std::max<int64_t>(step, 0) / step_size); };
}

Schedule multi_step(double first, std::vector<int64_t> milestones, double gamma) {
  return [first, gamma, milestones = std::move(milestones)](int64_t step) {
    return first * std::pow(gamma, std::ranges::count_if(milestones, [&](int64_t each) { return each <= step; }));
  };
}

Schedule warmup(int64_t steps, Schedule then) {
  require_steps("warmup", steps, 0);
  if (!then) frontend::fail("warmup: the schedule that follows is empty");
  return [steps, then = std::move(then)](int64_t step) {
    return step < steps ? linear(0, steps, then(0))(step) : then(step - steps);
  };
}

Schedule one_cycle(double max_lr, int64_t total_steps, const OneCycleOptions& options) {
  require_steps("one_cycle", total_steps, 1);
  if (!(options.pct_start >= 0 && options.pct_start <= 1 && options.div_factor > 0 && options.final_div_factor > 0))
    frontend::fail("one_cycle: pct_start must be from 0 to 1, and the factors positive");
  const double first = max_lr / options.div_factor;
  const double last = first / options.final_div_factor;
  const auto end = static_cast<double>(total_steps - 1);
  const double peak = options.pct_start * (end + 1) - 1;
  return [=](double step) {
    return step <= peak ? along_cosine(first, max_lr, share_done(step, peak))
                        : along_cosine(max_lr, last, share_done(step - peak, end - peak));
  };
}

}  // namespace braze::optim
