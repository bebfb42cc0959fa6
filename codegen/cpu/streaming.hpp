// A store reads its cache line first. When a kernel moves more than the caches hold, its results would be evicted
// unread, so they go straight to memory.
#pragma once
#include <set>

#include "codegen/cpu/target.hpp"
#include "ir/kernel/kernel.hpp"

namespace braze::codegen::cpu {

struct Streaming {
  std::set<int> buffers;
  ir::Expr spare_bytes;  // of the cache, after one launch. The buffers are streamed unless this is positive.
};

Streaming plan_streaming(const ir::Kernel& kernel, const Target& target);

}  // namespace braze::codegen::cpu
