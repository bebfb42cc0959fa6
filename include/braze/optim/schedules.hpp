// Schedules: from the number of a step, counted from 0, to its rate. Any function of your own serves as well.
#pragma once
#include <cstdint>
#include <functional>
#include <vector>

#pragma GCC visibility push(default)
namespace braze::optim {

using Schedule = std::function<double(int64_t)>;

/// These go from `first` to `last` in so many steps, and stay there.
Schedule linear(double first, int64_t steps, double last = 0);
Schedule cosine(double first, int64_t steps, double last = 0);

/// Times `gamma` after every `step_size` steps, or from each of the milestones on.
Schedule steps(double first, int64_t step_size, double gamma = 0.1);
Schedule multi_step(double first, std::vector<int64_t> milestones, double gamma = 0.1);

/// Rises from 0 to the first rate of `then`, which starts after so many steps.
Schedule warmup(int64_t steps, Schedule then);

struct OneCycleOptions {
  double pct_start = 0.3;
  double div_factor = 25;
  double final_div_factor = 1e4;
};
/// The rates of PyTorch's `OneCycleLR`. It leaves the momentum alone.
Schedule one_cycle(double max_lr, int64_t total_steps, const OneCycleOptions& options = {});

}  // namespace braze::optim
#pragma GCC visibility pop
