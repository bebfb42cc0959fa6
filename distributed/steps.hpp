// Collectives as custom operators, which keep their order in a plan.
#pragma once
#include "braze/custom_op.hpp"

namespace braze::distributed {

using Tensors = std::vector<Tensor>;

/// The `cpu` kernel serves every device. Definitions with one name and one `variant` must do the same.
Tensors run_step(CustomOpDefinition definition, const std::string& variant, const Tensors& inputs);

/// Between contiguous tensors of one dtype and shape, on any devices.
void copy_elements(const Tensor& from, Tensor to);
/// MPI has no 16-bit floats, and Open MPI's vector sums of short integers saturate.
Tensor widened(const Tensor& x);
/// Such as "f32[3, 4]".
std::string describe(const Tensor& x);

}  // namespace braze::distributed
