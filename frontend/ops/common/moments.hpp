#pragma once
#include "braze/tensor.hpp"

namespace braze::frontend {

struct Moments {
  Tensor centered;  // x less its mean
  Tensor squares;   // the sum of their squares, with the dimensions kept
};

/// Takes two passes, since the mean of the squares less the square of the mean cancels. The second also measures what
/// rounding left in the mean, which would otherwise swamp a small spread around a large value.
Moments moments(const Tensor& x, const Dims& dims);

}  // namespace braze::frontend
