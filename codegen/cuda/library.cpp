#include "codegen/cuda/library.hpp"

#include "codegen/cuda/spelling.hpp"
#include "cuda_sources.hpp"
#include "support/diagnostics.hpp"

namespace braze::codegen::cuda {
namespace {

std::string settings(DType dtype, int tile) {
  return fmt::format("using Element = {};\nconstexpr int block = {}, tile = {};\n\n", stored_type(dtype), library_block,
                     tile);
}

}  // namespace

std::string_view prelude() { return prelude_cuh; }

std::string judge_source() { return judge_cuh; }

std::string sort_source(DType dtype) { return settings(dtype, sort_tile) + sort_cuh; }

std::string product_source(DType dtype) {
  return fmt::format("using Sum = {};\n", value_type(ir::is_half(dtype) ? f32 : dtype)) +
         settings(dtype, product_tile) + product_cuh;
}

}  // namespace braze::codegen::cuda
