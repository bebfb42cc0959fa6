// DLPack. It exchanges tensors with other libraries, with no copy.
#pragma once
#include "braze/tensor.hpp"

struct DLManagedTensor;

#pragma GCC visibility push(default)
namespace braze {

/// The receiver shares the storage, and calls the struct's `deleter` once when it is done. A read-only tensor is an
/// error, since this struct cannot say that it is one.
DLManagedTensor* to_dlpack(const Tensor& x);
/// Calls the `deleter` when the last view of the memory is gone. If it throws, the struct is still the caller's.
Tensor from_dlpack(DLManagedTensor* managed);

}  // namespace braze
#pragma GCC visibility pop
