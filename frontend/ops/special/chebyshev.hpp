#pragma once
#include <array>

#include "braze/tensor.hpp"

namespace braze::frontend {

/// A series of Chebyshev's polynomials on an interval.
struct Chebyshev {
  static constexpr int most_terms = 48;

  double low, high;
  std::array<double, most_terms> terms;

  /// Takes only the terms that count in `precision`, which may be narrower than the dtype of `t`.
  Tensor operator()(const Tensor& t, DType precision) const;
};

}  // namespace braze::frontend
