#include <algorithm>

#include "braze/detail/control.hpp"
#include "braze/ops.hpp"
#include "frontend/attention/pair_function.hpp"
#include "frontend/ops/common/views.hpp"
#include "frontend/tracing/devices.hpp"

namespace braze {

using namespace frontend;

namespace {

constexpr int64_t longest = int64_t{1} << 30;  // with its last block, it must fit in i32

uint64_t next_mask_id() {
  static std::atomic<uint64_t> count = 0;
  return ++count;
}

void require_grid(const Shape& sizes, int64_t block_size, int64_t largest_block) {
  require_sizes({sizes[0], sizes[1], sizes[2]});
  require_sizes({sizes[3]});
  if (std::ranges::any_of(sizes, [](const Dim& size) { return size > longest; }))
    reject("the sizes {} are too large: the most is {}", show(sizes), longest);
  if (block_size < 1 || block_size > largest_block)
    reject("the block size is {}, and must be from 1 to {}", block_size, largest_block);
}

void require_states(const Tensor& states, const Dim& queries, const Dim& keys, const int64_t& block_size) {
  require_grid({1, 1, queries, keys}, block_size, longest);
  require_rank(states, "states", 4, 4);
  require_dtype(states, "states", u8);
  require_shape(states, "states",
                {states.size(0), states.size(1), blocks_in(queries, block_size), blocks_in(keys, block_size)});
}

/// Repeating the last query and key fills the last blocks, and changes no block's state.
Tensor find_states(const Functions& mask_mod, const Shape& sizes, const BlockMaskOptions& options) {
  constexpr int64_t largest_block = 1 << 15;  // whose pairs can be counted in i32
  const OperatorScope scope("create_block_mask");
  const int64_t block = options.block_size;
  require_grid(sizes, block, largest_block);
  work_on(options.device);
  const Closure mask = trace_mask_mod(mask_mod[0]);
  const Dim key_blocks = blocks_in(sizes[3], block);
  auto for_a_row = [&](const detail::Scanned& given) {
    const Tensors positions{iota(sizes[0], i32), iota(sizes[1], i32), positions_from(given.rows[0], block, sizes[2]),
                            positions_from(0, key_blocks * block, sizes[3])};
    const Tensor visible = apply_to_grid(mask.region, {}, positions, tensors_of(mask.captures));
    const Tensor count = reduce(
        ir::Combine::add, cast(reshaped(visible, {sizes[0], sizes[1], block, key_blocks, block}), i32), {2, 4}, false);
    return detail::Scanned{{}, {cast(count > 0, u8) + cast(count == block * block, u8)}};
  };
  const Tensor firsts = iota(blocks_in(sizes[2], block), i32) * block;
  return copy_of(
      movedim(detail::scan_leaves("create_block_mask", for_a_row, {{}, {firsts}}, std::nullopt, false).rows[0], 0, 2));
}

}  // namespace

BlockMask::BlockMask(MaskMod mask_mod, const Tensor& states, const Dim& queries, const Dim& keys, int64_t block_size)
    : mask_mod_(std::make_shared<const MaskMod>(std::move(mask_mod))),
      states_(states),
      queries_(queries),
      keys_(keys),
      block_size_(block_size),
      id_(next_mask_id()) {
  enter("BlockMask", require_states, states, queries, keys, block_size);
}

BlockMask create_block_mask(const MaskMod& mask_mod, const Dim& batch, const Dim& heads, const Dim& queries,
                            const Dim& keys, const BlockMaskOptions& options) {
  constexpr const char* name = "create_block_mask";
  const Tensor states = detail::in_a_trace(name, [&] {
    const OperatorScope scope(name);
    return enter_with(name, {as_function(mask_mod)}, Runs::once, find_states, Shape{batch, heads, queries, keys},
                      options);
  });
  return {mask_mod, states, queries, keys, options.block_size};
}

}  // namespace braze
