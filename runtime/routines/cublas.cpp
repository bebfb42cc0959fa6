#include "runtime/routines/cublas.hpp"

#include "runtime/routines/cuda_matrices.hpp"
#include "support/diagnostics.hpp"
#include "support/nvidia_library.hpp"

struct cublasContext;

namespace braze::runtime::cuda {
namespace {

/// The owner of the library, and of a handle for each device.
struct Cublas {
  support::NvidiaLibrary library{"Matrix products on a GPU are several times slower without cuBLAS",
                                 support::toolkit_names("libcublas")};
  int (*create)(cublasContext**) = nullptr;
  int (*set_math_mode)(cublasContext*, int) = nullptr;
  int (*set_stream)(cublasContext*, Stream) = nullptr;
  int (*set_workspace)(cublasContext*, void*, size_t) = nullptr;
  int (*multiply)(cublasContext*, int, int, int, int, int, const void*, const void*, int, int, long long, const void*,
                  int, int, long long, const void*, void*, int, int, long long, int, int, int) = nullptr;
  const char* (*status_name)(int) = nullptr;
  std::mutex mutex;  // a handle has one stream at a time
  std::map<int, cublasContext*> handles;

  /// With the mutex held.
  cublasContext* handle_for(const GpuEntry::Context& on) {
    cublasContext*& handle = handles[on.gpu.index()];
    if (handle == nullptr) {
      check("cublasCreate", create(&handle));
      check("cublasSetMathMode", set_math_mode(handle, blas_no_narrow_sums));
    }
    check("cublasSetStream", set_stream(handle, on.stream));  // which drops the workspace
    return handle;
  }

  void check(std::string_view name, int status) const {
    if (status != 0) support::fail("{} failed with {}", name, status_name(status));
  }

  Cublas() {
    library.find("cublasCreate_v2", create);
    library.find("cublasSetMathMode", set_math_mode);
    library.find("cublasSetStream_v2", set_stream);
    library.find("cublasSetWorkspace_v2", set_workspace);
    library.find("cublasGemmStridedBatchedEx", multiply);
    library.find("cublasGetStatusName", status_name);
  }
};

using Operand = BlasProduct::Operand;

std::optional<Operand> describe(const View& matrices) {
  const int64_t rows = matrices.sizes[1], columns = matrices.sizes[2];
  auto as = [&](int is_transposed, int64_t lines, int64_t pitch, int64_t length,
                int64_t step) -> std::optional<Operand> {
    if (lines == 1) pitch = length;
    if ((step != 1 && length != 1) || pitch < length || !std::in_range<int>(pitch)) return std::nullopt;
    return Operand{matrices.data, is_transposed, static_cast<int>(pitch), matrices.strides[0]};
  };
  if (matrices.strides[0] < 0) return std::nullopt;
  const std::optional<Operand> by_rows = as(0, rows, matrices.strides[1], columns, matrices.strides[2]);
  return by_rows ? by_rows : as(1, columns, matrices.strides[2], rows, matrices.strides[1]);
}

int type_of(DType dtype) {
  if (ir::is_half(dtype)) return dtype == f16 ? blas_f16 : blas_bf16;
  return dtype == f32 ? blas_f32 : blas_f64;
}

}  // namespace

bool has_cublas() { return find_library<Cublas>() != nullptr; }

bool multiply_with_cublas(const Arguments& call, const GpuEntry::Context& on) {
  const View &left = call.operands[0], &right = call.operands[1], &result = call.results[0];
  const DType dtype = left.dtype;
  const int64_t batch = left.sizes[0], rows = left.sizes[1], depth = left.sizes[2], columns = right.sizes[2];
  const std::optional<Operand> first = describe(right), second = describe(left);
  if (!first || !second || depth == 0 || !std::in_range<int>(std::max({batch, rows, columns, depth}))) return false;
  int compute = dtype == f64 ? blas_compute_f64 : blas_compute_f32;
  if (dtype == f32 && on.allows_tf32) compute = blas_compute_tf32;
  const BlasProduct product{*first,
                            *second,
                            result.data,
                            static_cast<int>(batch),
                            static_cast<int>(rows),
                            static_cast<int>(columns),
                            static_cast<int>(depth),
                            type_of(dtype),
                            type_of(result.dtype),
                            compute};
  const bool has_bias = call.operands.size() > 2;
  if (has_bias && multiply_and_add_bias(product, call.operands[2].data, on)) return true;
  if (has_bias) spread_bias(call.operands[2].data, result, 2, on);

  Cublas& cublas = *find_library<Cublas>();
  const std::scoped_lock lock(cublas.mutex);
  cublasContext* handle = cublas.handle_for(on);
  cublas.check("cublasSetWorkspace", cublas.set_workspace(handle, on.workspace, blas_workspace_bytes));
  const int status = cublas.multiply(
      handle, first->is_transposed, second->is_transposed, product.columns, product.rows, product.depth,
      scale_of(1, dtype == f64), first->data, product.factor_type, first->leading, first->batch_stride, second->data,
      product.factor_type, second->leading, second->batch_stride, scale_of(has_bias ? 1 : 0, dtype == f64), result.data,
      product.result_type, product.columns, rows * columns, product.batch, compute, blas_default_algorithm);
  if (status == blas_not_supported || status == blas_other_architecture) return false;
  cublas.check("cublasGemmStridedBatchedEx", status);
  return true;
}

void solve_with_cublas(DType dtype, int rows, int columns, const void* lower, void* x, const GpuEntry::Context& on) {
  alignas(16) static constexpr std::array<float, 2> single{1, 0};
  alignas(16) static constexpr std::array<double, 2> twice{1, 0};
  Cublas& cublas = *find_library<Cublas>();
  const std::scoped_lock lock(cublas.mutex);
  int (*solve)(cublasContext*, int, int, int, int, int, int, const void*, const void*, int, void*, int) = nullptr;
  cublas.library.find(fmt::format("cublas{}trsm_v2", letter_of(dtype)).c_str(), solve);
  const void* one = ir::real_type(dtype) == f32 ? static_cast<const void*>(single.data()) : twice.data();
  cublas.check("cublasTrsm", solve(cublas.handle_for(on), side_right, fill_upper, no_operation, non_unit_diagonal,
                                   columns, rows, one, lower, rows, x, columns));
}

}  // namespace braze::runtime::cuda
