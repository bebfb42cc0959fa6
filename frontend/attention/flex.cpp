#include <algorithm>

#include "braze/detail/control.hpp"
#include "braze/ops.hpp"
#include "frontend/attention/pair_function.hpp"
#include "frontend/attention/parts.hpp"
#include "frontend/ops/common/positions.hpp"
#include "frontend/ops/common/views.hpp"

namespace braze {

using namespace frontend;

namespace {

constexpr const char* name = "flex_attention";
// The gradient of a capture sums over pairs in any way, so it works on stored scores: those of this many queries.
constexpr int64_t stored_queries = 64;

/// One element for each position, from one for each block.
Tensor stretch(const Tensor& blocks, int dim, int64_t block_size, const Dim& length) {
  auto with = [&](const Shape& sizes) { return spliced(blocks.shape(), dim, dim + 1, sizes); };
  const Dim count = blocks.size(dim);
  if (known_equal(count, 1)) return spread_to(blocks, with({length}));
  const Tensor repeated = spread_to(reshaped(blocks, with({count, 1})), with({count, block_size}));
  return run_of(reshaped(repeated, with({count * block_size})), dim, 0, length);
}

/// The operator as a function of its inputs alone, which holds no tensor and so can be its own derivative rule.
struct Flex {
  /// Then come the captures of the score_mod, and those of the mask_mod.
  enum Input : uint8_t { query, key, value, states, first_capture };

  ir::Region score_mod{}, mask_mod{};
  size_t first_mask_capture = first_capture;
  int64_t block_size = 0;
  std::optional<double> scale;
  bool shares_heads;

  /// For the queries at `rows`, or for all.
  Tensor attend(const Tensors& in, bool keeps_statistics, const Tensor& rows = {}) const {
    const bool is_whole = !rows.defined();
    const auto inputs =
        AttentionInputs::from(is_whole ? in[query] : take_slices(in[query], 2, rows), in[key], in[value], shares_heads);
    const Shape grid = spliced(inputs.query.shape(), 3, 4, {inputs.key.size(2)});
    const Tensors positions{iota(grid[0], i32), iota(grid[1], i32), is_whole ? iota(grid[2], i32) : rows,
                            iota(grid[3], i32)};
    Sparsity sparsity;
    if (mask_mod) {
      const Tensor by_query = is_whole ? stretch(in[states], 2, block_size, grid[2])
                                       : take_slices(in[states], 2, floor_divide(rows, block_size));
      sparsity = {0, is_whole ? static_cast<int>(block_size) : 0,
                  spread_to(stretch(by_query, 3, block_size, grid[3]), grid)};
    }
    Tensor logits = inputs.scores(scale, sparsity);
    const Tensors captures = items(in, first_capture, first_mask_capture);
    if (mask_mod) {
      auto is = [&](ir::BlockState state) { return sparsity.states == static_cast<int>(state); };
      const Tensor passes = apply_to_grid(mask_mod, {}, positions, items(in, first_mask_capture));
      const Tensor visible = is(ir::BlockState::full) | (is(ir::BlockState::partial) & passes);
      // A score_mod may give a masked pair a slope of NaN, which a zero cotangent would not clear.
      if (score_mod && is_differentiating()) logits = where(visible, logits, detach(logits));
      if (score_mod) {
        logits = is_whole ? apply_to_grid(score_mod, logits, positions, captures)
                          : apply_to_visible(score_mod, logits, positions, captures, visible);
      }
      logits = where(visible, logits, -infinity);
    } else if (score_mod) {
      logits = apply_to_grid(score_mod, logits, positions, captures);
    }
    return inputs.attend(logits, ones_like(logits), sparsity, keeps_statistics);
  }

  /// The gradients of the inputs [first, end).
  Tensors pull(const Tensors& in, size_t first, size_t end, const Tensor& cotangent, const Tensor& rows = {}) const {
    auto of_those = [&](const Tensors& those) {
      return Tensors{attend(joined(items(in, 0, first), those, items(in, end)), true, rows)};
    };
    return detail::call_pullback(detail::linearize(name, detail::Primals(items(in, first, end)), of_those),
                                 {cotangent});
  }

  Tensors pull_to_captures(const Tensors& in, const Tensor& cotangent) const {
    const Dim queries = cotangent.size(2);
    Tensors zeros;
    for (const Tensor& each : items(in, first_capture, first_mask_capture))
      zeros.push_back(is_floating_point(each.dtype()) ? to_compute_type(zeros_like(each)) : Tensor());
    auto add_block = [&](const detail::Scanned& given) {
      const Tensor rows = positions_from(given.rows[0], stored_queries, queries);
      const Tensor is_real = unsqueeze(iota(stored_queries, i32) + given.rows[0] < queries, 1);
      Tensors sums =
          pull(in, first_capture, first_mask_capture, where(is_real, take_slices(cotangent, 2, rows), 0), rows);
      for (size_t i = 0; i < sums.size(); ++i) {
        if (sums[i].defined()) sums[i] = given.carry[i] + sums[i];
      }
      return detail::Scanned{sums, {}};
    };
    const Tensor firsts = iota(blocks_in(queries, stored_queries), i32) * stored_queries;
    return detail::scan_leaves(name, add_block, {zeros, {firsts}}, std::nullopt, false).carry;
  }

  Tensors operator()(const Tensors& cotangents, const Tensors& in, const Tensors& /*results*/) const {
    return joined(pull(in, query, states, cotangents[0]), Tensors(1), pull_to_captures(in, cotangents[0]));
  }
};

/// `FlexOptions` without the functions.
struct PlainOptions {
  struct Mask {
    Tensor states;
    Dim queries, keys;
    int64_t block_size;
  };

  bool has_score_mod;
  std::optional<Mask> block_mask;
  std::optional<double> scale;
  bool enable_gqa, keeps_statistics;
};

void require_fitting_mask(const PlainOptions::Mask& mask, const Tensor& query, const Tensor& key) {
  const Shape own{mask.states.size(0), mask.states.size(1), mask.queries, mask.keys};
  const Shape needed{broadcast_shapes({query.size(0)}, {key.size(0)})[0], query.size(1), query.size(2), key.size(2)};
  for (int d = 0; d < 4; ++d) {
    if ((d >= 2 || own[d] != 1) && own[d] != needed[d])
      reject("the block mask was made for a batch, heads, queries and keys of {}, and they are {}", show(own),
             show(needed));
  }
}

/// `mods` are the score_mod and the mask_mod, as far as there are any.
Attended attend(const Functions& mods, const Tensor& query, const Tensor& key, const Tensor& value,
                const PlainOptions& options) {
  require_rank(query, "query", 4, 4);
  require_rank(key, "key", 4, 4);
  require_rank(value, "value", 4, 4);
  require_floating_point(query);
  if (!options.enable_gqa && key.size(1) != query.size(1))
    reject("the query has {} heads and the key has {}. Set enable_gqa to share them.", show(query.size(1)),
           show(key.size(1)));

  Flex flex{.scale = options.scale, .shares_heads = options.enable_gqa};
  Tensors in{query, key, value, options.block_mask ? options.block_mask->states : Tensor()};
  auto add_captures = [&](const Closure& closure) {
    for (const Tensor& capture : tensors_of(closure.captures)) in.push_back(capture);
    return closure.region;
  };
  if (options.has_score_mod) flex.score_mod = add_captures(trace_score_mod(mods.front(), compute_type(query.dtype())));
  flex.first_mask_capture = in.size();
  const bool captures_reals = std::ranges::any_of(items(in, Flex::first_capture), is_floating_point, &Tensor::dtype);
  if (options.block_mask) {
    require_fitting_mask(*options.block_mask, query, key);
    flex.mask_mod = add_captures(trace_mask_mod(mods.back()));
    flex.block_size = options.block_mask->block_size;
  }

  const Tensor all = flex.attend(in, options.keeps_statistics || is_differentiating());
  if (!is_differentiating() || !captures_reals) return {all, value.size(3)};
  const Values inputs = values_of(in);
  const Tensor marked = placeholder_for(all);
  Trace::current()->tape().add({inputs, {value_of(marked)}, flex});
  return {marked, value.size(3)};
}

FlexResult define(const Functions& mods, const Tensor& query, const Tensor& key, const Tensor& value,
                  const PlainOptions& options) {
  const OperatorScope scope(name);
  const Attended attended = attend(mods, query, key, value, options);
  FlexResult result{attended.output(query.dtype()), {}, {}};
  return options.keeps_statistics ? FlexResult{result.output, attended.logsumexp(), attended.max_scores()} : result;
}

FlexResult run(const Tensor& query, const Tensor& key, const Tensor& value, const FlexOptions& options,
               bool keeps_statistics) {
  return detail::in_a_trace(name, [&] {
    const OperatorScope scope(name);
    Functions mods;
    PlainOptions plain{static_cast<bool>(options.score_mod), {}, options.scale, options.enable_gqa, keeps_statistics};
    if (options.score_mod) mods.push_back(as_function(options.score_mod));
    if (const std::optional<BlockMask>& mask = options.block_mask) {
      mods.push_back(as_function(mask->mask_mod()));
      plain.block_mask = {mask->states(), mask->queries(), mask->keys(), mask->block_size()};
    }
    return enter_with(name, std::move(mods), Runs::once, define, query, key, value, plain);
  });
}

}  // namespace

Tensor flex_attention(const Tensor& query, const Tensor& key, const Tensor& value, const FlexOptions& options) {
  return run(query, key, value, options, false).output;
}

FlexResult flex_attention_with_statistics(const Tensor& query, const Tensor& key, const Tensor& value,
                                          const FlexOptions& options) {
  return run(query, key, value, options, true);
}

}  // namespace braze
