// A contraction goes to cuBLAS, and to a kernel of Braze's where that lacks the dtype or the strides.
#include "runtime/routines/cublas.hpp"
#include "support/diagnostics.hpp"

namespace braze::runtime::cuda {
namespace {

class ProductOperation final : public Operation {
 public:
  ProductOperation(const fusion::Product& product, const Preparation& with)
      : product_(product),
        gpu_(with.gpu),
        dtype_(with.program.arrays[product.left.array].type.dtype),
        tries_cublas_(is_floating_point(dtype_) && has_cublas()),
        module_(Module::obtain(with.gpu, codegen::cuda::product_source(dtype_),
                               fmt::format("product of {}\n", to_string(dtype_)), with.counters)),
        function_(module_->function("product")) {}

  int64_t workspace_bytes(std::span<const int64_t> /*symbols*/) const override {
    return tries_cublas_ ? blas_workspace_bytes : 0;
  }

  void enqueue(const Call& call) const override {
    auto value = [&](const ir::Expr& expr) { return evaluate(expr, call.symbols); };
    auto locate = [&](const fusion::Matrices& each) {
      return codegen::cuda::Matrices{
          static_cast<std::byte*>(call.arrays[each.array]) + value(each.offset) * itemsize(dtype_),
          value(each.batch_stride), value(each.row_stride), value(each.column_stride)};
    };
    const Multiplication now{dtype_,
                             locate(product_.left),
                             locate(product_.right),
                             call.arrays[product_.result],
                             value(product_.batch),
                             value(product_.rows),
                             value(product_.columns),
                             value(product_.depth)};
    constexpr int tile = codegen::cuda::product_tile;
    const int64_t tiles = now.batch * blocks_for(now.rows, tile) * blocks_for(now.columns, tile);
    if (tiles == 0 || (tries_cublas_ && multiply_with_cublas(gpu_, now, call))) return;
    launch(function_, tiles, codegen::cuda::library_block, call.stream, now.left, now.right, now.result, now.batch,
           now.rows, now.columns, now.depth);
  }

 private:
  const fusion::Product& product_;
  const Gpu& gpu_;
  DType dtype_;
  bool tries_cublas_;
  std::shared_ptr<const Module> module_;
  CUfunc_st* function_;
};

}  // namespace

std::unique_ptr<Operation> prepare(const fusion::Product& product, const Preparation& with) {
  return std::make_unique<ProductOperation>(product, with);
}

}  // namespace braze::runtime::cuda
