// The part of cublas_api.h and cublasLt.h that Braze uses. Tests hold the constants to the real headers.
#pragma once
#include "runtime/routines/routines.hpp"

namespace braze::runtime::cuda {

inline constexpr int blas_f32 = 0, blas_f64 = 1, blas_f16 = 2, blas_bf16 = 14;
inline constexpr int blas_compute_f32 = 68, blas_compute_f64 = 70, blas_compute_tf32 = 77;
inline constexpr int blas_other_architecture = 8, blas_not_supported = 15;
inline constexpr int blas_default_algorithm = -1, blas_no_narrow_sums = 16;
inline constexpr int lt_transposes_first = 3, lt_transposes_second = 4, lt_epilogue = 7, lt_bias = 8, lt_adds_bias = 4;
inline constexpr int lt_workspace = 1, lt_reductions = 3, lt_first_alignment = 5, lt_wide_reduction = 2;
/// What NVIDIA recommends from Hopper on.
inline constexpr int64_t blas_workspace_bytes = 32 << 20;

/// A `cublasLtMatmulHeuristicResult_t`, which starts with the algorithm.
using LtChoice = std::array<uint64_t, 12>;

/// What cuBLAS, which is column-major, sees of a product by rows: `right^T left^T`, with `columns` rows.
struct BlasProduct {
  struct Operand {
    const void* data;
    int is_transposed, leading;
    int64_t batch_stride;
  };

  Operand first, second;
  void* result;
  int batch, rows, columns, depth;
  int factor_type, result_type, compute_type;
};

/// With a bias for each column. Says false, and does nothing, if cuBLASLt does not take it.
bool multiply_and_add_bias(const BlasProduct& product, const void* bias, const GpuEntry::Context& on);

/// If it cannot be loaded, this warns once.
bool has_cublas();
/// Says false, and gives no result, for a dtype, sizes or strides that cuBLAS does not take.
bool multiply_with_cublas(const Arguments& call, const GpuEntry::Context& on);
/// `x` becomes the solution of `lower x = x`. Both are dense.
void solve_with_cublas(DType dtype, int rows, int columns, const void* lower, void* x, const GpuEntry::Context& on);

}  // namespace braze::runtime::cuda
