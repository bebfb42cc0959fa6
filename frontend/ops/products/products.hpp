#pragma once
#include "frontend/ops/common/operands.hpp"

namespace braze::frontend {

/// `contract`, or with nothing to sum over the products themselves, which unlike a sum may be -0.
Tensor sum_of_products(const Tensor& left, const Tensor& right, int batch, int summed);

}  // namespace braze::frontend
