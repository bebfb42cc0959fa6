// DLPack. It exchanges tensors with other libraries, with no copy.
#pragma once
#include "braze/tensor.hpp"

struct CUstream_st;
struct DLManagedTensor;
struct DLManagedTensorVersioned;

#pragma GCC visibility push(default)
namespace braze {

struct ExportOptions {
  /// The receiver's `cudaStream_t`, which is made to wait for the tensor. By default it shares the calling thread's.
  std::optional<CUstream_st*> stream{};
};
/// The receiver shares the storage, and calls the struct's `deleter` once when it is done. A read-only tensor is an
/// error, since this struct cannot say that it is one.
DLManagedTensor* to_dlpack(const Tensor& x, const ExportOptions& options = {});
/// The same with the struct of DLPack 1, which marks a read-only tensor as one.
DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& x, const ExportOptions& options = {});
/// Calls the `deleter` when the last view of the memory is gone. If it throws, the struct is still the caller's. The
/// sender of a GPU's memory must have made the calling thread's stream wait for it.
Tensor from_dlpack(DLManagedTensor* managed);

namespace detail {
Tensor from_dlpack_versioned(DLManagedTensorVersioned* managed);
}  // namespace detail

/// The same for the struct of DLPack 1. The tensor is read-only if its flags say so.
template <std::same_as<DLManagedTensorVersioned> Versioned>
Tensor from_dlpack(Versioned* managed) {
  return detail::from_dlpack_versioned(managed);
}

}  // namespace braze
#pragma GCC visibility pop
