// What the routines on NVIDIA's libraries share. cuSOLVER and cuFFT work on copies, which come from the pool.
#pragma once
#include <bit>
#include "runtime/routines/routines.hpp"
#include "support/log.hpp"

namespace braze::runtime::cuda {

/// Null, after one warning, if it cannot be loaded.
template <class Library>
Library* find_library() {
  static Library* const loaded = []() -> Library* {  // NOLINT(*-avoid-non-const-global-variables)
    try {
      return new Library;
    } catch (const Error& error) {
      support::log_warning(error.what());
      return nullptr;
    }
  }();
  return loaded;
}

/// A batch of matrices with any strides, in numbers.
struct Strided {
  const void* from;
  int64_t batch_stride, row_stride, column_stride;
  int64_t batches, rows, columns, parts;
  int64_t side = 0;  // 1 keeps the upper triangle, and -1 the lower

  static Strided dense(const void* from, DType dtype, int64_t batches, int64_t rows, int64_t columns) {
    return {from, rows * columns, columns, 1, batches, rows, columns, is_complex(dtype) ? 2 : 1};
  }
  Strided transposed() const {
    return {from, batch_stride, column_stride, row_stride, batches, columns, rows, parts, -side};
  }
  Strided triangle(int kept) const {
    Strided half = *this;
    half.side = kept;
    return half;
  }
};

class Workbench {
 public:
  Workbench(const GpuEntry::Context& on, DType dtype) : on_(on), real_bytes_(itemsize(ir::real_type(dtype))) {}

  /// It is let go, in the stream's order, with this object.
  std::byte* allocate(int64_t bytes) {
    return held_.emplace_back(Gpu::get(braze::cuda(on_.gpu.index())).allocate(std::max<int64_t>(bytes, 1), on_.stream))
        .get();
  }
  void run(const char* kernel, int64_t tasks, const auto&... arguments) const {
    launch(on_.module.function(kernel), blocks_for(tasks, source_block), source_block, on_.stream, arguments...);
  }
  /// Dense, and by rows. With no `to`, into new memory.
  std::byte* gather(const Strided& matrices, void* to = nullptr) {
    const int64_t reals = matrices.batches * matrices.rows * matrices.columns * matrices.parts;
    if (to == nullptr) to = allocate(reals * real_bytes_);
    run("gather", reals, matrices, to);
    return static_cast<std::byte*>(to);
  }

 private:
  const GpuEntry::Context& on_;
  int64_t real_bytes_;
  std::vector<std::shared_ptr<std::byte>> held_;
};

/// Where a 0 or a 1 lies that scales a product.
inline const void* scale_of(int value, bool is_f64) {
  static constexpr std::array<float, 2> singles{0, 1};
  static constexpr std::array<double, 2> doubles{0, 1};
  return is_f64 ? static_cast<const void*>(&doubles[value]) : &singles[value];
}

/// With the kernel of bias.cuh. The bias lies along this dimension of the result.
inline void spread_bias(const void* bias, const View& result, size_t dim, const GpuEntry::Context& on) {
  const int64_t count = result.batch(0);
  launch(on.module.function("spread_bias"), blocks_for(count, source_block), source_block, on.stream, bias, result.data,
         count, result.sizes[dim], result.strides[dim]);
}

inline bool is_aligned_for_vectors(const void* address) {
  return std::bit_cast<uintptr_t>(address) % ir::widest_access == 0;
}

/// One of the libraries' descriptors, with the function that destroys it.
class Descriptor {
 public:
  explicit Descriptor(int (*destroy)(void*)) : destroy_(destroy) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (handle != nullptr) destroy_(handle);
  }

  void* handle = nullptr;

 private:
  int (*destroy_)(void*);
};

/// The letter of a dtype in the names of BLAS and LAPACK.
inline char letter_of(DType dtype) { return dtype == f32 ? 'S' : dtype == f64 ? 'D' : dtype == c64 ? 'C' : 'Z'; }

// Of cublas_api.h, cusolver_common.h and cufft.h. A test holds them to the real headers.
inline constexpr int fill_lower = 0, fill_upper = 1, side_right = 1, no_operation = 0, non_unit_diagonal = 0;
inline constexpr int values_only = 0, with_vectors = 1;
inline constexpr int fft_c2c = 0x29, fft_r2c = 0x2a, fft_c2r = 0x2c, fft_in_doubles = 0x40, fft_forward = -1;

}  // namespace braze::runtime::cuda
