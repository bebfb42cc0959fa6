#include <bit>

#include "runtime/routines/routines.hpp"
#include "runtime_sources.hpp"
#include "support/diagnostics.hpp"

namespace braze::runtime {
namespace {

using namespace cuda;

constexpr int sort_tile = 1024;  // items, which take at most a third of a block's shared memory

std::string sort_source() { return fmt::format("constexpr int tile = {};\n{}", sort_tile, sort_cuh); }

/// Rows that are longer than a tile pass back and forth between two sets of items.
int64_t sort_workspace_bytes(const Arguments& call) {
  const View& keys = call.operands[0];
  const int64_t length = keys.sizes.back();
  if (!std::in_range<uint32_t>(length))
    support::fail("sort: on a GPU a row has under 2^32 elements, and this has {}", length);
  return length <= sort_tile ? 0 : 2 * aligned(ir::checked_multiply(keys.batch(0), itemsize(keys.dtype) == 8 ? 16 : 8));
}

void enqueue_sort(const Arguments& call, const GpuEntry::Context& on) {
  const View &keys = call.operands[0], &positions = call.results[0], &values = call.results[1];
  const int64_t rows = keys.batch(1), length = keys.sizes.back(), kept = positions.sizes.back();
  if (kept == 0) return;
  std::byte* items = on.workspace;
  std::byte* spare = items + sort_workspace_bytes(call) / 2;
  int64_t run = std::min<int64_t>(static_cast<int64_t>(std::bit_ceil<uint64_t>(length)), sort_tile);
  launch(on.module.function("sort_runs"), blocks_for(rows * blocks_for(length, run) * run, sort_tile), source_block,
         on.stream, keys.data, items, positions.data, values.data, rows, length, kept, run,
         int64_t{call.attributes.descending});
  for (; run < length; run *= 2, std::swap(items, spare)) {
    launch(on.module.function("merge_runs"), blocks_for(rows * length, source_block), source_block, on.stream,
           keys.data, items, spare, positions.data, values.data, rows, length, kept, run);
  }
}

}  // namespace

const GpuEntry sort_on_gpu{"argsort", sort_source, sort_workspace_bytes, enqueue_sort};

}  // namespace braze::runtime
