// A kernel with several loops over a row waits for memory in one, and leaves memory idle in the others. So its most
// expensive loop prefetches what the others will touch next.
#pragma once
#include "codegen/cpu/frame.hpp"

namespace braze::codegen::cpu {

struct Prefetch {
  int buffer;
  ir::Expr offset;  // along the axis of the loop that issues it
};

struct Prefetching {
  const ir::Statement* loop = nullptr;
  std::vector<Prefetch> streams;
};

Prefetching plan_prefetching(const ir::Kernel& kernel);

/// Covers the cache lines of the vectors in flight.
void emit_prefetch(const Frame& frame, const Prefetch& prefetch, DType dtype, LLVMValueRef base);

}  // namespace braze::codegen::cpu
