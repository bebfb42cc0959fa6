// Loads and stores. An idle lane touches nothing: it is masked off, or pointed at a sink on the stack.
#pragma once
#include "codegen/cpu/frame.hpp"

namespace braze::codegen::cpu {

/// `offset` stands in for the statement's own, and counts elements from `base`.
Lanes emit_load(const Frame& frame, const ir::Statement& load, LLVMValueRef base, const ir::Expr& offset);
/// While `streams` holds, whole vectors that are aligned go past the caches.
void emit_store(const Frame& frame, const ir::Statement& store, LLVMValueRef base, const ir::Expr& offset,
                const std::optional<Lanes>& streams);
/// Stores that `ir::find_interleaved` has found, as whole vectors. All lanes must be at work.
void emit_interleaved_stores(const Frame& frame, std::span<const ir::Statement* const> stores, LLVMValueRef base);
struct Scatter {
  const ir::Statement* store;
  LLVMValueRef base;
};
/// Stores at computed offsets, which take turns for each lane, since those of one lane tend to be neighbours.
void emit_scatters(const Frame& frame, std::span<const Scatter> scatters);
/// `report` points to an ir::CheckReport.
void emit_check(const Frame& frame, const Lanes& holds, const Lanes& offender, LLVMValueRef report);

/// Covers the cache lines of the vectors in flight.
void emit_prefetch(const Frame& frame, const ir::Statement& prefetch, LLVMValueRef base);

}  // namespace braze::codegen::cpu
