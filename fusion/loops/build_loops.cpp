#include <algorithm>
#include <utility>

#include "fusion/loops/loop_nests.hpp"
#include "ir/expr/bounds.hpp"

namespace braze::fusion {
namespace {

using Kind = ir::Statement::Kind;

// The rounding error of an f32 sum grows with its length, and past 2^24 a sum of ones stops growing at all. So sums
// are cascaded: short runs are summed in f32, and the runs in f64. Lanes share a run out, so theirs can be longer.
constexpr int64_t longest_serial_run = 128;
constexpr int64_t longest_run_across_lanes = 4096;

bool is_f32_sum(const Reduction& reduction) {
  return reduction.accumulator.combine == ir::Combine::add && reduction.accumulator.dtype == f32;
}

int64_t longest_run(const Target& target, std::span<const ir::Axis> loops) {
  if (std::ranges::none_of(loops, &ir::Axis::across_lanes)) return longest_serial_run;
  if (target.team_lanes > 0) return longest_serial_run * target.team_lanes;
  constexpr int64_t vectors_in_flight = 4;  // as the CPU's emitter keeps
  const int64_t lanes_in_flight = vectors_in_flight * target.cores.vector_bytes / itemsize(f32);
  return std::min(longest_serial_run * lanes_in_flight, longest_run_across_lanes);
}

bool may_be_long(const Target& target, std::span<const ir::Axis> loops) {
  double most = 1;
  for (const ir::Axis& loop : loops) most *= static_cast<double>(ir::range_of(loop.extent).high);
  return most > static_cast<double>(longest_run(target, loops));
}

void split_long_sums(LoopNests& kernel, Nest& nest) {
  if (std::ranges::none_of(nest.reductions, is_f32_sum)) return;
  const auto innermost = std::span(nest.loops).last(1);
  if (!may_be_long(kernel.target, innermost)) return;
  const auto [outer, inner] = split_into_blocks(kernel, nest, nest.loops.back(), longest_run(kernel.target, innermost));
  nest.loops.back() = outer;
  nest.loops.push_back(inner);
}

void widen_grid_sums(LoopNests& kernel, ir::Block& block) {
  for (auto store = block.begin(); store != block.end(); ++store) {
    if (store->kind != Kind::store || !kernel.buffers[store->buffer].sums_in_f64) continue;
    const ir::Statement cast{.kind = Kind::apply,
                             .result = kernel.value_count++,
                             .dtype = f64,
                             .op = ir::Op::cast,
                             .operands = store->operands};
    store->operands = {cast.result};
    store->dtype = f64;
    store = block.insert(store, cast) + 1;
  }
}

/// Wraps the body in its loops from the inside out. Each loop of a reduction has an accumulator of its own.
ir::Block build_nest(LoopNests& kernel, Nest& nest) {
  ir::Block block = std::move(nest.body);
  auto convert = [&](ir::Accumulator& running, DType dtype, ir::Value result) {
    block.push_back(
        {.kind = Kind::apply, .result = result, .dtype = dtype, .op = ir::Op::cast, .operands = {running.input}});
    running.input = result;
    running.dtype = dtype;
  };
  std::vector<ir::Accumulator> running;
  running.reserve(nest.reductions.size());
  for (const Reduction& reduction : nest.reductions) running.push_back(reduction.accumulator);

  for (size_t depth = nest.loops.size(); depth-- > 0;) {
    ir::Statement loop{.kind = Kind::loop, .axis = nest.loops[depth]};
    const bool widens =
        depth + 1 < nest.loops.size() && may_be_long(kernel.target, std::span(nest.loops).subspan(depth));
    for (size_t r = 0; r < running.size(); ++r) {
      const Reduction& reduction = nest.reductions[r];
      if (reduction.depth > depth) continue;
      if (widens && is_f32_sum(reduction) && running[r].dtype == f32) convert(running[r], f64, kernel.value_count++);
      const bool is_final = reduction.depth == depth && running[r].dtype == reduction.accumulator.dtype;
      running[r].result = is_final ? reduction.accumulator.result : kernel.value_count++;
      loop.accumulators.push_back(running[r]);
      running[r].input = running[r].result;
    }
    loop.body = std::exchange(block, {});
    block.push_back(std::move(loop));
    for (size_t r = 0; r < running.size(); ++r) {
      const auto& [accumulator, ends_at, epilogue] = nest.reductions[r];
      if (ends_at != depth) continue;
      if (running[r].dtype != accumulator.dtype) convert(running[r], accumulator.dtype, accumulator.result);
      block.insert(block.end(), epilogue.begin(), epilogue.end());
    }
  }
  return block;
}

}  // namespace

void build_loops(LoopNests& kernel) {
  for (Nest& nest : kernel.nests) {
    split_long_sums(kernel, nest);
    widen_grid_sums(kernel, nest.body);
    for (Reduction& reduction : nest.reductions) widen_grid_sums(kernel, reduction.epilogue);
    append(kernel.body, build_nest(kernel, nest));
  }
  kernel.nests.clear();
}

}  // namespace braze::fusion
