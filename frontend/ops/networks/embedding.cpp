#include "braze/ops.hpp"
#include "frontend/ops/common/positions.hpp"
#include "frontend/tracing/composite.hpp"
#include "frontend/tracing/own_derivative.hpp"

namespace braze {

using namespace frontend;
using ir::Combine;

namespace {

/// The bag of each index. Those past the last bag get a number that is out of bounds.
Tensor bags_from(const Tensor& offsets, const Dim& count) {
  require_index(offsets);
  require_rank(offsets, "tensor of offsets", 1, 1);
  check(slice(offsets, 0, 0, 1) == 0, "the first offset must be 0");
  check(diff(offsets) >= 0, "the offsets must not fall");
  check_index(offsets, count + 1);
  return searchsorted(offsets, iota(count), {.right = true}) - 1;
}

}  // namespace

Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options) {
  BRAZE_OPERATOR(embedding, indices, weight, options);
  require_index(indices);
  require_rank(weight, "weight", 2, 2);
  check_index(indices, weight.size(0));
  if (const Dim count = weight.size(0);
      options.padding_idx && (*options.padding_idx >= count || *options.padding_idx < -count))
    reject("padding_idx {} is out of bounds for {} rows", *options.padding_idx, show(count));
  Tensor rows = composite("embedding", take_slices(weight, 0, indices), {weight, indices});
  if (!options.padding_idx || !is_differentiating()) return rows;
  return where(unsqueeze(indices, -1) == wrap_positions(*options.padding_idx, weight.size(0)), detach(rows), rows);
}

Tensor embedding_bag(const Tensor& indices, const Tensor& weight, const EmbeddingBagOptions& options) {
  BRAZE_OPERATOR(embedding_bag, indices, weight, options);
  require_floating_point(weight);
  const int rank = options.offsets ? 1 : 2;
  require_rank(indices, options.offsets ? "tensor of indices, with offsets," : "tensor of indices, with no offsets,",
               rank, rank);
  const Tensor list = flatten(indices);
  Tensor rows = to_compute_type(embedding(list, weight));
  if (const std::optional<Tensor>& factors = options.per_sample_weights) {
    if (options.mode != BagMode::sum) reject("per_sample_weights need the mode `sum`");
    require_dtype(*factors, "tensor of per_sample_weights", weight.dtype());
    require_shape(*factors, "tensor of per_sample_weights", indices.shape());
    rows = rows * along(*factors, 0, 2);
  }

  const Dim count =
      options.offsets ? options.offsets->numel() - (options.include_last_offset ? 1 : 0) : indices.size(0);
  if (count < 0) reject("include_last_offset needs at least one offset");
  Tensor bags =
      options.offsets ? bags_from(*options.offsets, list.numel()) : repeat_interleave(iota(count), indices.size(1));
  if (options.padding_idx) bags = where(list == wrap_positions(*options.padding_idx, weight.size(0)), -1, bags);

  const Combine how = options.mode == BagMode::max ? Combine::max : Combine::add;
  const Tensor start = full({count, weight.size(1)}, scalar(ir::identity(how, rows.dtype()), true), {rows.dtype()});
  const Tensor combined = put_slices(how, start, 0, bags, rows);
  if (options.mode == BagMode::sum) return cast(combined, weight.dtype());
  const Tensor sizes = put_slices(Combine::add, zeros({count, 1}, {i64}), 0, bags, 1);
  return cast(where(sizes == 0, 0, options.mode == BagMode::mean ? combined / sizes : combined), weight.dtype());
}

}  // namespace braze
