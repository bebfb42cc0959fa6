// The part of cudnn.h that Braze uses. The emulator's stand-in reads the constants by the real header.
#pragma once
#include "runtime/routines/routines.hpp"

namespace braze::runtime::cuda {

inline constexpr int dnn_f32 = 0, dnn_f64 = 1, dnn_f16 = 2, dnn_bf16 = 9;
inline constexpr int dnn_channels_first = 0, dnn_correlation = 1, dnn_tensor_cores = 1, dnn_no_tensor_cores = 3;
inline constexpr int dnn_implicit_product = 0, dnn_indexed_product = 1, dnn_atomic_gradient = 0,
                     dnn_ordered_gradient = 1;
inline constexpr int dnn_not_supported = 3000, dnn_status_class = 1000;

/// If it cannot be loaded, this warns once.
bool has_cudnn();
/// Room for its own layouts of the operands and the result, whose channels it pads.
int64_t dnn_workspace_bytes(const Arguments& call);
/// The arrays are aligned for vectors. It adds to the result if the call has a bias. Says false, and does nothing, for
/// what cuDNN does not take.
bool convolve_with_cudnn(const Arguments& call, const GpuEntry::Context& on);

}  // namespace braze::runtime::cuda
