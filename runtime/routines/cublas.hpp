// The part of cublas_api.h that Braze uses. A test holds the constants to the real header.
#pragma once
#include "runtime/routines/routines.hpp"

namespace braze::runtime::cuda {

inline constexpr int blas_f32 = 0, blas_f64 = 1, blas_f16 = 2, blas_bf16 = 14;
inline constexpr int blas_compute_f32 = 68, blas_compute_f64 = 70, blas_compute_tf32 = 77;
inline constexpr int blas_other_architecture = 8, blas_not_supported = 15;
inline constexpr int blas_default_algorithm = -1;
/// What NVIDIA recommends from Hopper on.
inline constexpr int64_t blas_workspace_bytes = 32 << 20;

/// If it cannot be loaded, this warns once.
bool has_cublas();
/// Says false, and does nothing, for a dtype, sizes or strides that cuBLAS does not take.
bool multiply_with_cublas(const View& left, const View& right, const View& result, const GpuEntry::Context& on);

}  // namespace braze::runtime::cuda
