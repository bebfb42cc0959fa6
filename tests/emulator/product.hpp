// What cuBLAS and cuBLASLt both come to: a plain matrix product, queued through the driver's stand-in.
#pragma once
#include <cublas_v2.h>

#include <cstring>

#include "emulator/elements.hpp"
#include "emulator/stream.hpp"

namespace emulator {

inline constexpr size_t workspace_alignment = 256;
// Enough to spoil whatever else is kept in the workspace, without the cost of filling it for every product.
inline constexpr size_t most_workspace_spoiled = size_t{64} << 10;

struct Session {
  Device* device;
  CUstream stream = nullptr;
  Range workspace{};
  bool may_round_partial_sums = true;
};

/// A batch of column-major matrices. `rows` and `columns` are those after the transposition.
struct Matrices {
  const void* data;
  cudaDataType type;
  bool transposed;
  int64_t rows, columns, leading, stride;

  int64_t stored_rows() const { return transposed ? columns : rows; }
  int64_t offset(int64_t row, int64_t column) const {
    return transposed ? row * leading + column : column * leading + row;
  }

  std::byte* open(int64_t batch, const Device& device) const {
    const uintptr_t start = std::bit_cast<uintptr_t>(data) + batch * stride * size_of(type);
    require(start % size_of(type) == 0, "a matrix is misaligned", CUDA_ERROR_MISALIGNED_ADDRESS);
    return expose(start, (offset(rows - 1, columns - 1) + 1) * size_of(type), &device);
  }
};

// Ten bits of fraction, to nearest with ties away from zero, as cvt.rna.tf32 has it.
inline float round_to_tf32(float value) {
  return std::isnan(value) ? value : std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1fffU);
}

struct Product {
  Session session;
  Matrices a, b, c;
  int batches;
  bool tf32;
  const void* bias = nullptr;  // for each row

  template <class T>
  std::vector<T> pack(const Matrices& from, int batch) const {
    const std::byte* data = from.open(batch, *session.device);
    std::vector<T> dense(from.rows * from.columns);
    for (int64_t column = 0; column < from.columns; ++column) {
      for (int64_t row = 0; row < from.rows; ++row) {
        const double value = element(data, from.type, from.offset(row, column));
        dense[column * from.rows + row] = tf32 ? round_to_tf32(value) : value;
      }
    }
    return dense;
  }

  template <class T>
  void multiply(int batch, T alpha, T beta) const {
    const int64_t depth = alpha == 0 ? 0 : a.columns;
    const std::vector<T> left = depth == 0 ? std::vector<T>() : pack<T>(a, batch);
    const std::vector<T> right = depth == 0 ? std::vector<T>() : pack<T>(b, batch);
    std::byte* result = c.open(batch, *session.device);
    const std::byte* addends =
        bias ? Matrices{bias, c.type, false, c.rows, 1, c.rows, 0}.open(0, *session.device) : nullptr;
    for (int64_t column = 0; column < c.columns; ++column) {
      std::vector<T> sums(c.rows);
      for (int64_t k = 0; k < depth; ++k) {
        const T factor = right[column * depth + k];
        for (int64_t row = 0; row < c.rows; ++row) sums[row] += left[k * c.rows + row] * factor;
      }
      for (int64_t row = 0; row < c.rows; ++row) {
        T sum = alpha * sums[row];
        if (beta != 0) sum += beta * static_cast<T>(element(result, c.type, c.offset(row, column)));
        if (bias != nullptr) sum += static_cast<T>(element(addends, c.type, row));
        set_element(result, c.type, c.offset(row, column), sum);
      }
    }
  }

  template <class T>
  Work work(const void* alpha, const void* beta) const {
    return {"cuBLAS", [*this, scale = *static_cast<const T*>(alpha), kept = *static_cast<const T*>(beta)] {
              if (const auto [start, bytes] = session.workspace; bytes > 0) {
                std::memset(expose(start, bytes, session.device), poison, std::min(bytes, most_workspace_spoiled));
              }
              for (int batch = 0; batch < batches; ++batch) multiply(batch, scale, kept);
            }};
  }
};

inline bool is_supported(cudaDataType inputs, cudaDataType result, cublasComputeType_t compute) {
  switch (compute) {
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC: return inputs == CUDA_R_64F && result == CUDA_R_64F;
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
      return (inputs == CUDA_R_32F || inputs == CUDA_R_16F || inputs == CUDA_R_16BF) &&
             (result == CUDA_R_32F || result == inputs);
    case CUBLAS_COMPUTE_32F_FAST_TF32: return inputs == CUDA_R_32F && result == CUDA_R_32F;
    default: return false;
  }
}

inline bool transposes(cublasOperation_t operation) {
  require(operation == CUBLAS_OP_N || operation == CUBLAS_OP_T || operation == CUBLAS_OP_C, "an unknown operation");
  return operation != CUBLAS_OP_N;
}

inline void submit_product(const Product& product, const void* alpha, const void* beta, cublasComputeType_t compute) {
  const auto& [session, a, b, c, batches, tf32, bias] = product;
  require(size_of(c.type) > 2 || !session.may_round_partial_sums, "partial sums could be rounded to 16 bits");
  if (tf32) count_call("tf32");
  require(session.device == &current_device(), "the handle belongs to another device", CUDA_ERROR_INVALID_CONTEXT);
  require(batches >= 0, "a negative batch count");
  for (const Matrices& each : {a, b, c}) {
    require(each.rows >= 0 && each.columns >= 0, "a negative dimension");
    require(each.leading >= std::max<int64_t>(1, each.stored_rows()), "a leading dimension is too small");
  }
  require(alpha != nullptr && beta != nullptr, "no alpha or beta");
  require(a.type == b.type && is_supported(a.type, c.type, compute), "these types do not go together",
          CUDA_ERROR_NOT_SUPPORTED);
  if (c.rows == 0 || c.columns == 0 || batches == 0) return;
  require(batches == 1 || std::abs(c.stride) >= c.rows, "the results overlap");
  Stream& stream = stream_at(session.stream);
  require(&stream.device == session.device, "the stream belongs to another device", CUDA_ERROR_INVALID_HANDLE);
  submit(stream, c.type == CUDA_R_64F ? product.work<double>(alpha, beta) : product.work<float>(alpha, beta));
}

inline cublasStatus_t call(std::string_view name, const std::function<void()>& action) {
  switch (enter(name, Needs::initialization, action)) {
    case CUDA_SUCCESS: return CUBLAS_STATUS_SUCCESS;
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_INVALID_CONTEXT: return CUBLAS_STATUS_NOT_INITIALIZED;
    case CUDA_ERROR_INVALID_VALUE: return CUBLAS_STATUS_INVALID_VALUE;
    case CUDA_ERROR_NOT_SUPPORTED: return CUBLAS_STATUS_NOT_SUPPORTED;
    default: return CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

}  // namespace emulator
