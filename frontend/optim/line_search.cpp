// Algorithms 3.5 and 3.6 of Nocedal and Wright's Numerical Optimization, as one loop.
#include "frontend/optim/line_search.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

namespace braze::frontend {
namespace {

// The book's constants for quasi-Newton methods.
constexpr double least_decrease = 1e-4, most_slope = 0.9;
// As in PyTorch. A search that needs more has met rounding errors.
constexpr int most_trials = 25;

/// Where the cubic through both has its minimum, as a share of the way from `a` to `b`. NaN if it has none.
double cubic_minimum(const Trial& a, const Trial& b) {
  const double d1 = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.length - b.length);
  const double d2 = std::copysign(std::sqrt(d1 * d1 - a.slope * b.slope), b.length - a.length);
  return 1 - (b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2);
}

double guess(const Trial& a, const Trial& b, double least, double otherwise, double most) {
  const double share = cubic_minimum(a, b);
  return std::lerp(a.length, b.length, std::isnan(share) ? otherwise : std::clamp(share, least, most));
}

}  // namespace

Trial search_line(const std::function<Trial(double)>& try_length, const Trial& start, double first_length,
                  double resolution) {
  Trial best = start;
  std::optional<Trial> bound;  // a minimum lies between the two
  double length = first_length;
  for (int count = 0; count < most_trials; ++count) {
    Trial trial = try_length(length);
    const Trial before = best;
    const bool has_fallen = std::isfinite(trial.loss + trial.slope) && trial.loss < best.loss &&
                            trial.loss <= start.loss + least_decrease * length * start.slope;
    if (has_fallen && std::abs(trial.slope) <= -most_slope * start.slope) return trial;
    if (has_fallen && trial.slope * (bound ? bound->length - best.length : 1) >= 0) bound = best;
    (has_fallen ? best : bound.emplace()) = trial;
    if (bound && std::abs(bound->length - best.length) <= resolution) break;
    length = bound ? guess(best, *bound, 0.1, 0.5, 0.9) : guess(before, best, 2, 4, 10);
  }
  return best;
}

}  // namespace braze::frontend
