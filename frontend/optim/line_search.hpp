#pragma once
#include <functional>

#include "braze/tensor.hpp"

namespace braze::frontend {

/// A loss at some distance along a line.
struct Trial {
  double length = 0, loss = 0, slope = 0;
  Tensor gradient;
};

/// One that meets the strong Wolfe conditions, or else the lowest that was seen, which may be `start`. Its slope must
/// be negative. Lengths within `resolution` count as one.
Trial search_line(const std::function<Trial(double)>& try_length, const Trial& start, double first_length,
                  double resolution);

}  // namespace braze::frontend
