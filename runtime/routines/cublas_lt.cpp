// Products with a bias. cuBLASLt's activations stay unused: its GELU is the approximation by tanh, and what its ReLU
// makes of NaN is not documented.
#include <bit>

#include "runtime/routines/cublas.hpp"
#include "runtime/routines/cuda_matrices.hpp"
#include "support/diagnostics.hpp"
#include "support/nvidia_library.hpp"

namespace braze::runtime::cuda {
namespace {

struct CublasLt {
  support::NvidiaLibrary library{"A bias takes a pass of its own on a GPU without cuBLASLt",
                                 support::toolkit_names("libcublasLt")};
  int (*create)(void**) = nullptr;
  int (*create_product)(void**, int, int) = nullptr;
  int (*create_layout)(void**, int, uint64_t, uint64_t, int64_t) = nullptr;
  int (*create_preference)(void**) = nullptr;
  int (*destroy_product)(void*) = nullptr, (*destroy_layout)(void*) = nullptr, (*destroy_preference)(void*) = nullptr;
  int (*set_product)(void*, int, const void*, size_t) = nullptr,
                                              (*set_preference)(void*, int, const void*, size_t) = nullptr;
  int (*choose)(void*, void*, void*, void*, void*, void*, void*, int, LtChoice*, int*) = nullptr;
  int (*multiply)(void*, void*, const void*, const void*, void*, const void*, void*, const void*, const void*, void*,
                  void*, void*, const LtChoice*, void*, size_t, Stream) = nullptr;
  const char* (*status_name)(int) = nullptr;
  std::mutex mutex;
  std::map<int, void*> handles;

  void check(int status) const {
    if (status != 0) support::fail("cuBLASLt failed with {}", status_name(status));
  }

  /// False if it does not support what was asked.
  bool accepts(int status) const {
    if (status != blas_not_supported && status != blas_other_architecture) check(status);
    return status == 0;
  }

  void* handle_for(const Gpu& gpu) {
    const std::scoped_lock lock(mutex);
    void*& handle = handles[gpu.index()];
    if (handle == nullptr) check(create(&handle));
    return handle;
  }

  CublasLt() {
    library.find("cublasLtCreate", create);
    library.find("cublasLtMatmulDescCreate", create_product);
    library.find("cublasLtMatrixLayoutCreate", create_layout);
    library.find("cublasLtMatmulPreferenceCreate", create_preference);
    library.find("cublasLtMatmulDescDestroy", destroy_product);
    library.find("cublasLtMatrixLayoutDestroy", destroy_layout);
    library.find("cublasLtMatmulPreferenceDestroy", destroy_preference);
    library.find("cublasLtMatmulDescSetAttribute", set_product);
    library.find("cublasLtMatmulPreferenceSetAttribute", set_preference);
    library.find("cublasLtMatmulAlgoGetHeuristic", choose);
    library.find("cublasLtMatmul", multiply);
    library.find("cublasLtGetStatusName", status_name);
  }
};

/// Up to the 256 bytes that cuBLASLt takes for granted.
uint32_t alignment_of(const void* address) { return 1U << std::countr_zero(std::bit_cast<uintptr_t>(address) | 256U); }

}  // namespace

bool multiply_and_add_bias(const BlasProduct& product, const void* bias, const GpuEntry::Context& on) {
  CublasLt* const found = find_library<CublasLt>();
  // It cannot be told how the bias is aligned, and its kernels load 16 bytes of it.
  if (found == nullptr || !is_aligned_for_vectors(bias)) return false;
  CublasLt& lt = *found;
  const bool is_f64 = product.result_type == blas_f64;
  Descriptor operation(lt.destroy_product), preference(lt.destroy_preference);
  lt.check(lt.create_product(&operation.handle, product.compute_type, is_f64 ? blas_f64 : blas_f32));
  auto set = [&](int attribute, auto value) {
    lt.check(lt.set_product(operation.handle, attribute, &value, sizeof(value)));
  };
  set(lt_transposes_first, product.first.is_transposed);
  set(lt_transposes_second, product.second.is_transposed);
  set(lt_epilogue, lt_adds_bias);
  set(lt_bias, std::bit_cast<uintptr_t>(bias));

  Descriptor first(lt.destroy_layout), second(lt.destroy_layout), result(lt.destroy_layout);
  auto lay_out = [&](Descriptor& layout, const BlasProduct::Operand& operand, int rows, int columns) {
    if (operand.is_transposed != 0) std::swap(rows, columns);
    lt.check(lt.create_layout(&layout.handle, product.factor_type, rows, columns, operand.leading));
  };
  lay_out(first, product.first, product.columns, product.depth);
  lay_out(second, product.second, product.depth, product.rows);
  lt.check(lt.create_layout(&result.handle, product.result_type, product.columns, product.rows, product.columns));

  lt.check(lt.create_preference(&preference.handle));
  auto prefer = [&](int attribute, auto value) {
    lt.check(lt.set_preference(preference.handle, attribute, &value, sizeof(value)));
  };
  prefer(lt_workspace, blas_workspace_bytes);
  prefer(lt_reductions, lt_wide_reduction);
  const uint32_t of_results = alignment_of(product.result);
  int attribute = lt_first_alignment;
  for (const uint32_t each :
       {alignment_of(product.first.data), alignment_of(product.second.data), of_results, of_results})
    prefer(attribute++, each);

  void* handle = lt.handle_for(on.gpu);
  LtChoice choice{};
  int count = 0;
  // It may refuse an algorithm that it has chosen itself.
  return lt.accepts(lt.choose(handle, operation.handle, first.handle, second.handle, result.handle, result.handle,
                              preference.handle, 1, &choice, &count)) &&
         count > 0 &&
         lt.accepts(lt.multiply(handle, operation.handle, scale_of(1, is_f64), product.first.data, first.handle,
                                product.second.data, second.handle, scale_of(0, is_f64), product.result, result.handle,
                                product.result, result.handle, &choice, on.workspace, blas_workspace_bytes, on.stream));
}

}  // namespace braze::runtime::cuda
