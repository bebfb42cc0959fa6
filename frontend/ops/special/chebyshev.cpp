#include "frontend/ops/special/chebyshev.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "braze/ops/elementwise.hpp"

namespace braze::frontend {

/// Clenshaw's recurrence.
Tensor Chebyshev::operator()(const Tensor& t, DType precision) const {
  auto magnitude = [](double term) { return std::abs(term); };
  const double smallest = (precision == f64 ? 0 : 0x1p-31) * magnitude(std::ranges::max(terms, {}, magnitude));
  int last = most_terms - 1;
  while (magnitude(terms[last]) <= smallest) --last;
  const Tensor twice = (t - (low + high) / 2) * (4 / (high - low));
  Tensor next = terms[last], after_next = 0;
  for (int k = last - 1; k > 0; --k) after_next = std::exchange(next, twice * next + (terms[k] - after_next));
  return twice * next / 2 + (terms[0] - after_next);
}

}  // namespace braze::frontend
