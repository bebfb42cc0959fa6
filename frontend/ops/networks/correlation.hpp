#pragma once
#include "frontend/ops/networks/windows.hpp"

namespace braze::frontend {

/// The filters once for each row of `batch`.
Tensor for_batch(const Tensor& filters, const Tensor& batch);
/// The heart of a convolution: images [batch, groups, inputs, ...] and filters [groups, outputs, inputs, ...] give
/// [batch, groups, outputs, ...]. There may be several dimensions of outputs.
Tensor correlate(const Tensor& images, const Tensor& filters, const std::vector<Window>& windows);

}  // namespace braze::frontend
