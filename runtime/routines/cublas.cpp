#include "runtime/routines/cublas.hpp"

#include "support/diagnostics.hpp"
#include "support/log.hpp"
#include "support/nvidia_library.hpp"

struct cublasContext;

namespace braze::runtime::cuda {
namespace {

/// The owner of the library, and of a handle for each device.
struct Cublas {
  int (*create)(cublasContext**) = nullptr;
  int (*set_stream)(cublasContext*, Stream) = nullptr;
  int (*set_workspace)(cublasContext*, void*, size_t) = nullptr;
  int (*multiply)(cublasContext*, int, int, int, int, int, const void*, const void*, int, int, long long, const void*,
                  int, int, long long, const void*, void*, int, int, long long, int, int, int) = nullptr;
  const char* (*status_name)(int) = nullptr;
  std::mutex mutex;  // a handle has one stream at a time
  std::map<int, cublasContext*> handles;

  /// Null if there is none.
  static Cublas* get() {
    static Cublas* const loaded = []() -> Cublas* {  // NOLINT(*-avoid-non-const-global-variables)
      try {
        return new Cublas;
      } catch (const Error& error) {
        support::log_warning(error.what());
        return nullptr;
      }
    }();
    return loaded;
  }

  void check(std::string_view name, int status) const {
    if (status != 0) support::fail("{} failed with {}", name, status_name(status));
  }

 private:
  Cublas() {
    const support::NvidiaLibrary library("Matrix products on a GPU are several times slower without cuBLAS",
                                         support::toolkit_names("libcublas"));
    library.find("cublasCreate_v2", create);
    library.find("cublasSetStream_v2", set_stream);
    library.find("cublasSetWorkspace_v2", set_workspace);
    library.find("cublasGemmStridedBatchedEx", multiply);
    library.find("cublasGetStatusName", status_name);
  }
};

/// cuBLAS is column-major, so it sees the transpose of a row-major matrix.
struct Operand {
  int is_transposed, leading;
};

std::optional<Operand> describe(const View& matrices) {
  const int64_t rows = matrices.sizes[1], columns = matrices.sizes[2];
  auto as = [](int is_transposed, int64_t lines, int64_t pitch, int64_t length,
               int64_t step) -> std::optional<Operand> {
    if (lines == 1) pitch = length;
    if ((step != 1 && length != 1) || pitch < length || !std::in_range<int>(pitch)) return std::nullopt;
    return Operand{is_transposed, static_cast<int>(pitch)};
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

bool has_cublas() { return Cublas::get() != nullptr; }

bool multiply_with_cublas(const View& left, const View& right, const View& result, const GpuEntry::Context& on) {
  const DType dtype = left.dtype;
  const int64_t batch = left.sizes[0], rows = left.sizes[1], depth = left.sizes[2], columns = right.sizes[2];
  const std::optional<Operand> first = describe(right);
  const std::optional<Operand> second = describe(left);
  if (!first || !second || depth == 0 || !std::in_range<int>(std::max({batch, rows, columns, depth}))) return false;

  Cublas& cublas = *Cublas::get();
  const std::scoped_lock lock(cublas.mutex);
  cublasContext*& handle = cublas.handles[on.gpu.index()];
  if (handle == nullptr) cublas.check("cublasCreate", cublas.create(&handle));
  cublas.check("cublasSetStream", cublas.set_stream(handle, on.stream));  // which drops the workspace
  cublas.check("cublasSetWorkspace", cublas.set_workspace(handle, on.workspace, blas_workspace_bytes));

  static constexpr std::array<float, 2> singles{0, 1};
  static constexpr std::array<double, 2> doubles{0, 1};
  auto number = [is_wide = dtype == f64](int value) -> const void* {
    return is_wide ? static_cast<const void*>(&doubles[value]) : &singles[value];
  };
  int compute = dtype == f64 ? blas_compute_f64 : blas_compute_f32;
  if (dtype == f32 && on.allows_tf32) compute = blas_compute_tf32;
  const int width = static_cast<int>(columns);
  const int status = cublas.multiply(handle, first->is_transposed, second->is_transposed, width, static_cast<int>(rows),
                                     static_cast<int>(depth), number(1), right.data, type_of(dtype), first->leading,
                                     right.strides[0], left.data, type_of(dtype), second->leading, left.strides[0],
                                     number(0), result.data, dtype == f64 ? blas_f64 : blas_f32, width, rows * columns,
                                     static_cast<int>(batch), compute, blas_default_algorithm);
  if (status == blas_not_supported || status == blas_other_architecture) return false;
  cublas.check("cublasGemmStridedBatchedEx", status);
  return true;
}

}  // namespace braze::runtime::cuda
