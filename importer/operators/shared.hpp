// What operators of several files use.
#pragma once
#include "importer/evaluation/call.hpp"

namespace braze::importer {

/// With the node's attributes, which `Conv` and its quantized forms share.
Tensor convolve(const Call& c, const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias);
/// Keeps the digits of a result near zero, as ONNX asks and PyTorch does not.
Tensor precise_log_softmax(const Tensor& x, int64_t axis);

/// `nonzero`, which a trace can hold too: the plan reads how many there are.
inline Tensor nonzero_positions(const Call& c, const Tensor& x) {
  return nonzero_static(x, c.read_size(count_nonzero(x)));
}

/// The slices along `axis` that `positions` names. Its dimensions take the place of that axis.
inline Tensor take_along(const Tensor& x, int64_t axis, const Tensor& positions) {
  Indices indices(static_cast<size_t>(axis));
  indices.emplace_back(positions);
  return index(x, indices);
}

}  // namespace braze::importer
