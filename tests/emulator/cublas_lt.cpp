// cuBLASLt's stand-in: one matrix product with a bias. Its algorithm relies on all that the caller has promised.
#include <cublasLt.h>

#include "emulator/product.hpp"

namespace emulator {
namespace {

struct Operation {
  cublasComputeType_t compute;
  cublasOperation_t first = CUBLAS_OP_N, second = CUBLAS_OP_N;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  uintptr_t bias = 0;
};

struct Layout {
  cudaDataType type;
  int64_t rows, columns, leading;

  Matrices at(const void* data, bool is_transposed) const {
    return {data, type, is_transposed, is_transposed ? columns : rows, is_transposed ? rows : columns, leading, 0};
  }
};

struct Promises {
  uint64_t workspace_bytes = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments{256, 256, 256, 256};
};

using Sessions = Handles<cublasLtHandle_t, Device*>;
using Operations = Handles<cublasLtMatmulDesc_t, Operation>;
using Layouts = Handles<cublasLtMatrixLayout_t, Layout>;
using Preferences = Handles<cublasLtMatmulPreference_t, Promises>;

template <class T>
void assign(T& attribute, const void* from, size_t bytes) {
  require(bytes == sizeof(T), "an attribute has the wrong size");
  std::memcpy(&attribute, from, bytes);
}

}  // namespace
}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-*): the names are NVIDIA's
EMULATOR_EXPORT cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return call("cublasLtCreate", [&] {
    forbid_strict_captures();
    output(handle) = Sessions::add(std::make_shared<Device*>(&current_device()));
  });
}

EMULATOR_EXPORT cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* made, cublasComputeType_t compute,
                                                        cudaDataType_t scale) {
  return call("cublasLtMatmulDescCreate", [&] {
    require(scale == (compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F), "the scale has the wrong type");
    output(made) = Operations::add(std::make_shared<Operation>(Operation{compute}));
  });
}

EMULATOR_EXPORT cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* made, cudaDataType type,
                                                          uint64_t rows, uint64_t columns, int64_t leading) {
  const Layout layout{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading};
  return call("cublasLtMatrixLayoutCreate", [&] { output(made) = Layouts::add(std::make_shared<Layout>(layout)); });
}

EMULATOR_EXPORT cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* made) {
  return call("cublasLtMatmulPreferenceCreate", [&] { output(made) = Preferences::add(std::make_shared<Promises>()); });
}

EMULATOR_EXPORT cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t old) {
  return call("cublasLtMatmulDescDestroy", [&] { Operations::remove(old); });
}

EMULATOR_EXPORT cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t old) {
  return call("cublasLtMatrixLayoutDestroy", [&] { Layouts::remove(old); });
}

EMULATOR_EXPORT cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t old) {
  return call("cublasLtMatmulPreferenceDestroy", [&] { Preferences::remove(old); });
}

EMULATOR_EXPORT cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t of,
                                                              cublasLtMatmulDescAttributes_t name, const void* value,
                                                              size_t bytes) {
  return call("cublasLtMatmulDescSetAttribute", [&] {
    Operation& operation = *Operations::at(of);
    switch (name) {
      case CUBLASLT_MATMUL_DESC_TRANSA: return assign(operation.first, value, bytes);
      case CUBLASLT_MATMUL_DESC_TRANSB: return assign(operation.second, value, bytes);
      case CUBLASLT_MATMUL_DESC_EPILOGUE: return assign(operation.epilogue, value, bytes);
      case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return assign(operation.bias, value, bytes);
      default: require(false, "an attribute that is not emulated");
    }
  });
}

EMULATOR_EXPORT cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t of,
                                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                                    const void* value, size_t bytes) {
  return call("cublasLtMatmulPreferenceSetAttribute", [&] {
    Promises& promises = *Preferences::at(of);
    if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return assign(promises.workspace_bytes, value, bytes);
    if (name == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return assign(promises.reductions, value, bytes);
    require(name >= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES && name <= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
            "an attribute that is not emulated");
    assign(promises.alignments[name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES], value, bytes);
  });
}

EMULATOR_EXPORT cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                                              cublasLtMatmulPreference_t preference, int,
                                                              cublasLtMatmulHeuristicResult_t* results, int* count) {
  return call("cublasLtMatmulAlgoGetHeuristic", [&] {
    output(results) = {};
    std::memcpy(&results->algo, Preferences::at(preference).get(), sizeof(Promises));
    output(count) = 1;
  });
}

EMULATOR_EXPORT cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t of, const void* alpha,
                                              const void* a, cublasLtMatrixLayout_t of_a, const void* b,
                                              cublasLtMatrixLayout_t of_b, const void* beta, const void* c,
                                              cublasLtMatrixLayout_t of_c, void* d, cublasLtMatrixLayout_t of_d,
                                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                                              size_t workspace_bytes, cudaStream_t stream) {
  return call("cublasLtMatmul", [&] {
    const Operation& operation = *Operations::at(of);
    Promises promises;
    std::memcpy(static_cast<void*>(&promises), algorithm, sizeof(promises));
    const std::array<const void*, 4> addresses{a, b, c, d};
    for (size_t i = 0; i < addresses.size(); ++i)
      require(std::bit_cast<uintptr_t>(addresses[i]) % promises.alignments[i] == 0,
              "a matrix is less aligned than was promised");
    require(operation.bias % 16 == 0, "the bias is misaligned");
    const auto start = std::bit_cast<uintptr_t>(workspace);
    require(start % workspace_alignment == 0 && workspace_bytes >= promises.workspace_bytes,
            "the workspace does not suit");
    require(c == d && of_c == of_d && operation.epilogue == CUBLASLT_EPILOGUE_BIAS, "a call that is not emulated");
    const bool may_round = promises.reductions != CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    const Product product{.session = {*Sessions::at(handle), stream, {start, workspace_bytes}, may_round},
                          .a = Layouts::at(of_a)->at(a, transposes(operation.first)),
                          .b = Layouts::at(of_b)->at(b, transposes(operation.second)),
                          .c = Layouts::at(of_d)->at(d, false),
                          .batches = 1,
                          .tf32 = operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32,
                          .bias = std::bit_cast<const void*>(operation.bias)};
    require(product.a.rows == product.c.rows && product.a.columns == product.b.rows &&
                product.b.columns == product.c.columns,
            "the sizes do not fit");
    submit_product(product, alpha, beta, operation.compute);
  });
}

EMULATOR_EXPORT const char* cublasLtGetStatusName(cublasStatus_t) { return "what the emulator has printed"; }
// NOLINTEND(readability-identifier-naming, readability-inconsistent-*)
