// cuBLAS's stand-in.
#include "emulator/lapack.hpp"
#include "emulator/product.hpp"

namespace emulator {
namespace {

Session& session_at(cublasHandle_t handle) {
  auto& sessions = lasting<std::map<cublasHandle_t, Session>>();
  require(sessions.contains(handle), "a handle that was destroyed or never made", CUDA_ERROR_NOT_INITIALIZED);
  return sessions.at(handle);
}

}  // namespace
}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's
EMULATOR_EXPORT cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  return call("cublasCreate", [&] {
    forbid_strict_captures();  // the real one allocates
    const Session session{&current_device()};
    output(handle) = std::bit_cast<cublasHandle_t>(new_handle());
    lasting<std::map<cublasHandle_t, Session>>().emplace(*handle, session);
  });
}

EMULATOR_EXPORT cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  return call("cublasDestroy", [&] {
    session_at(handle);
    lasting<std::map<cublasHandle_t, Session>>().erase(handle);
  });
}

// As documented, this takes the workspace away.
EMULATOR_EXPORT cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t streamId) {
  return call("cublasSetStream", [&] {
    session_at(handle).stream = streamId;
    session_at(handle).workspace = {};
  });
}

EMULATOR_EXPORT cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return call("cublasSetMathMode", [&] {
    session_at(handle).may_round_partial_sums = mode != CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  });
}

EMULATOR_EXPORT cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace,
                                                     size_t workspaceSizeInBytes) {
  return call("cublasSetWorkspace", [&] {
    const auto start = std::bit_cast<uintptr_t>(workspace);
    require(start % workspace_alignment == 0, "the workspace is not aligned to 256 bytes");
    session_at(handle).workspace = {start, start == 0 ? 0 : workspaceSizeInBytes};
  });
}

EMULATOR_EXPORT cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k, const void* alpha,
    const void* A, cudaDataType Atype, int lda, long long strideA, const void* B, cudaDataType Btype, int ldb,
    long long strideB, const void* beta, void* C, cudaDataType Ctype, int ldc, long long strideC, int batchCount,
    cublasComputeType_t computeType, cublasGemmAlgo_t /*algo*/) {
  return call("cublasGemmStridedBatchedEx", [&] {
    const Product product{.session = session_at(handle),
                          .a = {A, Atype, transposes(transa), m, k, lda, strideA},
                          .b = {B, Btype, transposes(transb), k, n, ldb, strideB},
                          .c = {C, Ctype, false, m, n, ldc, strideC},
                          .batches = batchCount,
                          .tf32 = computeType == CUBLAS_COMPUTE_32F_FAST_TF32};
    submit_product(product, alpha, beta, computeType);
  });
}

// NOLINTBEGIN(*-macro-*, readability-inconsistent-*)
#define TRSM(X, x, T)                                                                                                 \
  extern "C" EMULATOR_EXPORT cublasStatus_t cublas##X##trsm_v2(                                                       \
      cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t uplo, cublasOperation_t trans,                   \
      cublasDiagType_t diag, int m, int n, const T* alpha, const T* A, int lda, T* B, int ldb) {                      \
    const int64_t order = side == CUBLAS_SIDE_LEFT ? m : n;                                                           \
    auto solve = [=, scale = *alpha] {                                                                                \
      call_lapack(#x "trsm", "LR"[side], "LU"[uplo], "NTC"[trans], "NU"[diag], m, n, scale, on_device(A, lda* order), \
                  lda, on_device(B, int64_t{ldb} * n), ldb);                                                          \
    };                                                                                                                \
    return call("cublasTrsm", [&] { submit(stream_at(session_at(handle).stream), {"cuBLAS", solve}); });              \
  }
TRSM(S, s, float)
TRSM(D, d, double)
TRSM(C, c, cuComplex)
TRSM(Z, z, cuDoubleComplex)
// NOLINTEND(*-macro-*, readability-inconsistent-*)

EMULATOR_EXPORT const char* cublasGetStatusName(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS: return "CUBLAS_STATUS_SUCCESS";
    case CUBLAS_STATUS_NOT_INITIALIZED: return "CUBLAS_STATUS_NOT_INITIALIZED";
    case CUBLAS_STATUS_INVALID_VALUE: return "CUBLAS_STATUS_INVALID_VALUE";
    case CUBLAS_STATUS_NOT_SUPPORTED: return "CUBLAS_STATUS_NOT_SUPPORTED";
    case CUBLAS_STATUS_EXECUTION_FAILED: return "CUBLAS_STATUS_EXECUTION_FAILED";
    default: return "<unknown>";
  }
}
// NOLINTEND(readability-identifier-naming)
