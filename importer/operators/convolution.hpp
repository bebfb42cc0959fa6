#pragma once
#include "importer/evaluation/call.hpp"

namespace braze::importer {

/// With the node's attributes, which `Conv` and its quantized forms share.
Tensor convolve(const Call& c, const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias);

}  // namespace braze::importer
