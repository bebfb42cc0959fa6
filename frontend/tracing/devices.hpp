// Where tensors are made, and moving them.
//
// An operator works on the GPU of the first tensor that it looks at, and a trace on that of any input. What they make
// along the way goes there too. A tensor on the CPU can join in if it has one element, as a number does.
#pragma once
#include "frontend/tensor/tensor_impl.hpp"

namespace braze::frontend {

/// Makes the running operator, or the trace, work on this device.
void work_on(const std::optional<Device>& device);

/// A contiguous copy of a real tensor.
std::shared_ptr<TensorImpl> copy_to(const Tensor& x, Device device);
/// A real tensor itself if it is on the CPU, and else a copy.
std::shared_ptr<TensorImpl> on_cpu(const Tensor& x);

/// Whether it holds at most one element, however often it shows it.
bool is_single(const TensorImpl& impl);
/// Where a primitive on real tensors runs.
Device device_for(const ir::Node& node, std::span<const TensorImpl* const> operands);

}  // namespace braze::frontend
