#pragma once
#include "importer/evaluation/call.hpp"

namespace braze::importer {

/// `nonzero`, which a trace can hold too: the plan reads how many there are.
inline Tensor nonzero_positions(const Tensor& x) {
  return nonzero_static(x, detail::read_sizes(count_nonzero(x)).front());
}

/// The slices along `axis` that `positions` names. Its dimensions take the place of that axis.
inline Tensor take_along(const Tensor& x, int64_t axis, const Tensor& positions) {
  Indices indices(static_cast<size_t>(axis));
  indices.emplace_back(positions);
  return index(x, indices);
}

}  // namespace braze::importer
