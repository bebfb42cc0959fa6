#include <bit>

#include "runtime/cuda/operation.hpp"
#include "support/diagnostics.hpp"

namespace braze::runtime::cuda {
namespace {

using codegen::cuda::library_block;
using codegen::cuda::sort_tile;

class SortOperation final : public Operation {
 public:
  SortOperation(const fusion::Sort& sort, const Preparation& with)
      : sort_(sort),
        type_(with.program.arrays[sort.keys].type),
        kept_(with.program.arrays[sort.positions].type.shape.back()),
        module_(Module::obtain(with.gpu, codegen::cuda::sort_source(type_.dtype),
                               fmt::format("argsort of {}\n", to_string(type_.dtype)), with.counters)),
        sort_runs_(module_->function("sort_runs")),
        merge_runs_(module_->function("merge_runs")) {}

  /// Rows that are longer than a tile pass back and forth between two sets of items.
  int64_t workspace_bytes(std::span<const int64_t> symbols) const override {
    const int64_t length = evaluate(type_.shape.back(), symbols);
    if (!std::in_range<uint32_t>(length))
      support::fail("sort: on a GPU a row has under 2^32 elements, and this has {}", length);
    return length <= sort_tile
               ? 0
               : 2 * aligned(evaluate(type_.elements() * codegen::cuda::sort_item_bytes(type_.dtype), symbols));
  }

  void enqueue(const Call& call) const override {
    const int64_t kept = evaluate(kept_, call.symbols);
    if (kept == 0) return;
    const int64_t length = evaluate(type_.shape.back(), call.symbols);
    const int64_t rows = evaluate(type_.elements(), call.symbols) / length;
    const void* positions = call.arrays[sort_.positions];
    std::byte* items = call.workspace;
    std::byte* spare = items + workspace_bytes(call.symbols) / 2;

    int64_t run = std::min<int64_t>(static_cast<int64_t>(std::bit_ceil<uint64_t>(length)), sort_tile);
    launch(sort_runs_, blocks_for(rows * blocks_for(length, run) * run, sort_tile), library_block, call.stream,
           call.arrays[sort_.keys], items, positions, rows, length, kept, run, int64_t{sort_.descending});
    for (; run < length; run *= 2, std::swap(items, spare)) {
      launch(merge_runs_, blocks_for(rows * length, library_block), library_block, call.stream, items, spare, positions,
             rows, length, kept, run);
    }
  }

 private:
  fusion::Sort sort_;
  ir::Type type_;
  ir::Expr kept_;
  std::shared_ptr<const Module> module_;
  CUfunc_st *sort_runs_, *merge_runs_;
};

}  // namespace

std::unique_ptr<Operation> prepare(const fusion::Sort& sort, const Preparation& with) {
  return std::make_unique<SortOperation>(sort, with);
}

}  // namespace braze::runtime::cuda
