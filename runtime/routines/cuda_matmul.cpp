// A batch of matmuls goes to cuBLAS, and to a kernel of Braze's where that lacks the dtype or the strides.
#include <fmt/format.h>

#include "runtime/routines/cublas.hpp"
#include "runtime_sources.hpp"

namespace braze::runtime {
namespace {

using namespace cuda;

constexpr int matmul_tile = 64;  // rows and columns, so 4 by 4 for each thread

struct Matrices {
  const void* first;
  int64_t batch_stride, row_stride, column_stride;
};

std::string matmul_source() { return fmt::format("constexpr int tile = {};\n{}{}", matmul_tile, bias_cuh, matmul_cuh); }

bool tries_cublas(const Arguments& call) { return is_floating_point(call.operands[0].dtype) && has_cublas(); }

int64_t matmul_workspace_bytes(const Arguments& call) { return tries_cublas(call) ? blas_workspace_bytes : 0; }

void enqueue_matmul(const Arguments& call, const GpuEntry::Context& on) {
  auto matrices = [](const View& view) {
    return Matrices{view.data, view.strides[0], view.strides[1], view.strides[2]};
  };
  const View &left = call.operands[0], &right = call.operands[1], &result = call.results[0];
  const int64_t batch = result.sizes[0], rows = result.sizes[1], columns = result.sizes[2];
  const int64_t tiles = batch * blocks_for(rows, matmul_tile) * blocks_for(columns, matmul_tile);
  if (tiles == 0 || (tries_cublas(call) && multiply_with_cublas(call, on))) return;
  const void* bias = call.operands.size() > 2 ? call.operands[2].data : nullptr;
  launch(on.module.function("matmul"), tiles, source_block, on.stream, matrices(left), matrices(right), bias,
         result.data, int64_t{result.dtype == left.dtype}, batch, rows, columns, left.sizes[2]);
}

}  // namespace

const GpuEntry matmul_on_gpu{"contract", matmul_source, matmul_workspace_bytes, enqueue_matmul};

}  // namespace braze::runtime
