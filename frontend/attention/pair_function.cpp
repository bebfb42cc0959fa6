#include "frontend/attention/pair_function.hpp"

#include "braze/ops.hpp"
#include "frontend/ops/common/positions.hpp"
#include "frontend/ops/common/views.hpp"
#include "frontend/tracing/body.hpp"
#include "frontend/vmap/batching.hpp"

namespace braze::frontend {
namespace {

constexpr size_t grid_rank = 4;

Closure trace_on_elements(std::string_view name, const std::vector<DType>& dtypes, DType result_dtype,
                          const detail::LeafFunction& function) {
  Body body;
  body.randomness = Randomness::error;
  Tensors arguments;
  for (const DType dtype : dtypes) arguments.push_back(body.placeholder({dtype}));
  Body::Cut cut{values_of(arguments), {}};
  const Tensor result = function(arguments).front();
  if (!result.defined() || result.numel() != 1) reject("{} must return a tensor of one element", name);
  if (result_dtype == boolean && result.dtype() != boolean)
    reject("{} returns {}, and must return a boolean", name, to_string(result.dtype()));
  cut.results = {value_of(reshaped(cast(result, result_dtype), {}))};
  body.close();
  if (!body.writes().empty()) reject("{} cannot write to what it captures", name);
  return body.make_closure(cut);
}

Tensor apply_from(size_t dim, const ir::Region& function, const Tensor& scores, const Tensors& positions,
                  const Tensors& captures) {
  if (dim == grid_rank) return replay(function, joined(only_defined({scores}), positions, captures))[0];
  auto for_one = [&](const Tensors& each) {
    const Tensors own = joined(items(positions, 0, dim), Tensors{each[1]}, items(positions, dim + 1));
    return Tensors{apply_from(dim + 1, function, each[0], own, captures)};
  };
  return vectorize(for_one, {{scores, true}, {positions[dim], true}}, {positions[dim].size(0)})[0];
}

}  // namespace

detail::LeafFunction as_function(const ScoreMod& score_mod) {
  return [&](const Tensors& x) { return Tensors{score_mod(x[0], x[1], x[2], x[3], x[4])}; };
}

detail::LeafFunction as_function(const MaskMod& mask_mod) {
  if (!mask_mod) reject("the mask_mod is empty");
  return [&](const Tensors& x) { return Tensors{mask_mod(x[0], x[1], x[2], x[3])}; };
}

Closure trace_score_mod(const detail::LeafFunction& score_mod, DType dtype) {
  return trace_on_elements("score_mod", {dtype, i32, i32, i32, i32}, dtype, score_mod);
}

Closure trace_mask_mod(const detail::LeafFunction& mask_mod) {
  return trace_on_elements("mask_mod", {i32, i32, i32, i32}, boolean, mask_mod);
}

Tensor apply_to_grid(const ir::Region& function, const Tensor& scores, const Tensors& positions,
                     const Tensors& captures) {
  return apply_from(0, function, scores, positions, captures);
}

Tensor apply_to_visible(const ir::Region& function, const Tensor& scores, const Tensors& positions, Tensors captures,
                        const Tensor& visible) {
  const Shape grid = scores.shape();
  const Dim count = product(grid);
  const Tensor is_visible = reshaped(spread_to(visible, grid), {count});
  const Tensor last = reduce(ir::Combine::max, where(is_visible, iota(count), -1), {0}, false);
  for (Tensor& each : captures) each = where(last >= 0, each, detach(each));
  auto at_visible = [&](const Tensor& x) {
    const Tensor all = reshaped(spread_to(x, grid), {count});
    return Batched{where(is_visible, all, gather_at(all, 0, reshaped(last, {1}))), true};
  };
  BatchedList elements{at_visible(scores)};
  for (size_t dim = 0; dim < grid_rank; ++dim) {
    Shape along{1, 1, 1, 1};
    along[dim] = grid[dim];
    elements.push_back(at_visible(reshaped(positions[dim], along)));
  }
  auto for_one = [&](const Tensors& own) { return replay(function, joined(own, captures)); };
  return reshaped(vectorize(for_one, elements, {count})[0], grid);
}

Tensor positions_from(const Tensor& first, const Dim& count, const Dim& end) {
  return minimum(iota(count, i32) + first, end - 1);
}

Dim blocks_in(const Dim& length, int64_t block_size) { return to_dim(ir::ceildiv(to_expr(length), block_size)); }

}  // namespace braze::frontend
