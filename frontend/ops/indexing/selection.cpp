#include "braze/ops.hpp"
#include "frontend/ops/common/positions.hpp"

namespace braze {

using namespace frontend;

namespace {

/// The first `size` positions at which a flat mask is true, and then -1.
Tensor true_positions(const Tensor& mask, const Dim& size) {
  return scatter_at(ir::Combine::set, full({size}, -1), 0, where(mask, cumsum(mask, 0) - 1, -1), iota(mask.numel()));
}

Tensor all_true_positions(const Tensor& mask) { return true_positions(mask, sum(mask).item<int64_t>()); }

/// Whether each element of a sorted list differs from the one before it.
Tensor starts_a_run(const Tensor& sorted) { return (iota(sorted.numel()) == 0) | (sorted != roll(sorted, 1)); }

constexpr std::string_view advice_for_unique = "Use `sort` and compare neighbours, or call it outside `jit`.";

}  // namespace

Tensor nonzero_static(const Tensor& x, const Dim& size, const NonzeroStaticOptions& options) {
  BRAZE_OPERATOR(nonzero_static, x, size, options);
  require_sizes({size});
  if (x.dim() == 0) return empty({size, 0}, {i64});
  const Tensor positions = true_positions(flatten(cast(x, boolean)), size);
  std::vector<Tensor> coordinates(x.dim());
  Tensor rest = positions;
  for (int64_t d = x.dim(); d-- > 1;) {
    const Tensor extent = clamp_min(x.size(d), 1);
    const Tensor above = div(rest, extent, {RoundingMode::trunc});
    coordinates[d] = std::exchange(rest, above) - above * extent;
  }
  coordinates[0] = rest;
  return where(unsqueeze(positions, 1) < 0, options.fill_value, stack(coordinates, 1));
}

Tensor nonzero(const Tensor& x) {
  BRAZE_DIRECT_OPERATOR(nonzero, x);
  require_values("Use `nonzero_static`, which takes the number of rows.");
  return nonzero_static(x, count_nonzero(x).item<int64_t>());
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
  BRAZE_DIRECT_OPERATOR(masked_select, x, mask);
  require_dtype(mask, "mask", boolean);
  require_values("Use `where` to keep the shape, or take the positions from `nonzero_static`.");
  const std::vector<Tensor> spread = broadcast_tensors({x, mask});
  return gather_at(flatten(spread[0]), 0, all_true_positions(flatten(spread[1])));
}

Tensor unique(const Tensor& x) {
  BRAZE_DIRECT_OPERATOR(unique, x);
  require_values(advice_for_unique);
  const Tensor sorted = sort(flatten(x)).values;
  return masked_select(sorted, starts_a_run(sorted));
}

UniqueAll unique_all(const Tensor& x) {
  BRAZE_DIRECT_OPERATOR(unique_all, x);
  require_values(advice_for_unique);
  const auto [sorted, order] = sort(flatten(x));
  const Tensor is_first = starts_a_run(sorted);
  const Tensor runs = cumsum(is_first, 0) - 1;
  return {masked_select(sorted, is_first), reshape(scatter_at(ir::Combine::set, runs, 0, order, runs), x.shape()),
          bincount(runs)};
}

Tensor bincount(const Tensor& x, const BincountOptions& options) {
  BRAZE_DIRECT_OPERATOR(bincount, x, options);
  require_rank(x, "tensor", 1, 1);
  if (!ir::is_integer(x.dtype())) reject("needs integers, and got {}", to_string(x.dtype()));
  if (options.minlength < 0) reject("minlength must not be negative, and is {}", options.minlength);
  require_values("Use `scatter_add` into `zeros` of a known length.");
  const Tensor bins = cast(x, i64);
  const Dim length = std::max<Dim>(x.numel() == 0 ? 0 : Dim(amax(bins).item<int64_t>()) + 1, options.minlength);
  if (!options.weights) return scatter_add(zeros({length}, {i64}), 0, bins, 1);
  require_shape(*options.weights, "tensor of weights", x.shape());
  const DType dtype = options.weights->dtype() == f32 ? f32 : f64;
  return scatter_add(zeros({length}, {dtype}), 0, bins, cast(*options.weights, dtype));
}

}  // namespace braze
