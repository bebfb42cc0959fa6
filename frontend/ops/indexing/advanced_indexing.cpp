#include <algorithm>

#include "braze/ops.hpp"
#include "frontend/ops/common/positions.hpp"

namespace braze {

using namespace frontend;

namespace {

bool is_mask(const std::optional<Tensor>& index) {
  return index && (index->dtype() == boolean || index->dtype() == u8);
}

void require_covers(const Tensor& mask, const Tensor& x, int64_t first) {
  if (mask.dim() == 0) reject("a mask needs at least one dimension");
  require_shape(mask, "mask", part_of(x.shape(), std::min(first, x.dim()), std::min(first + mask.dim(), x.dim())));
}

/// With the coordinates of its true elements in the place of each mask.
Indices without_masks(const Tensor& x, const Indices& indices) {
  Indices plain;
  for (const std::optional<Tensor>& index : indices) {
    if (!is_mask(index)) {
      plain.push_back(index);
      continue;
    }
    require_covers(*index, x, std::ssize(plain));
    require_values("Use `where` or `masked_scatter` with the mask, or its positions from `nonzero_static`.");
    for (const Tensor& coordinates : unbind(nonzero(*index), 1)) plain.emplace_back(coordinates);
  }
  if (std::ssize(plain) > x.dim()) reject("{} indices are too many for shape {}", plain.size(), show(x.shape()));
  return plain;
}

/// Where the indexed dimensions go: in place, or to the front if others lie between them. As in Python, a plain number
/// has no say in that.
int place_of(const Indices& indices) {
  std::optional<int> place;
  int whole = 0;
  for (const std::optional<Tensor>& index : indices) {
    if (!index) ++whole;
    if (!index || is_weak(*index)) continue;
    if (place && *place != whole) return 0;
    place = whole;
  }
  return place.value_or(0);
}

/// The indexed dimensions, joined into one, and the positions in that.
struct Selection {
  std::vector<int> dims;
  std::vector<int> places;  // where they go, side by side
  Tensor joined, positions;

  Selection(const Tensor& x, const Indices& given) {
    const Indices indices = without_masks(x, given);
    for (int d = 0; d < std::ssize(indices); ++d) {
      if (!indices[d]) continue;
      const Tensor coordinate = wrap_positions(*indices[d], x.size(d));
      positions = dims.empty() ? coordinate : positions * x.size(d) + coordinate;
      dims.push_back(d);
    }
    if (dims.empty()) reject("needs at least one index");
    const int first = place_of(indices);
    places = dims_between(first, first + std::ssize(dims));
    joined = flatten(movedim(x, dims, places), first, places.back());
  }
};

}  // namespace

Tensor index(const Tensor& x, const Indices& indices) {
  BRAZE_OPERATOR(index, x, indices);
  const Selection selection(x, indices);
  return take_slices(selection.joined, selection.places.front(), selection.positions);
}

Tensor index_put(const Tensor& x, const Indices& indices, const Tensor& values, const IndexPutOptions& options) {
  BRAZE_OPERATOR(index_put, x, indices, values, options);
  const Tensor source = is_weak(values) ? scalar_tensor(values, {x.dtype()}) : values;
  const auto given = std::ranges::find_if(indices, [](const auto& each) { return each.has_value(); });
  if (source.dim() == 0 && given != indices.end() && is_mask(*given) &&
      std::ranges::none_of(given + 1, indices.end(), [](const auto& each) { return each.has_value(); })) {
    const int64_t first = given - indices.begin();
    require_covers(**given, x, first);
    const Tensor mask = reshape(cast(**given, boolean), spliced(std::vector<int64_t>(x.dim(), 1), first,
                                                                first + (*given)->dim(), (*given)->shape()));
    if (!options.accumulate) return masked_fill(x, mask, source);
    require_dtype(source, "tensor of values", x.dtype());
    return where(mask, x + source, x);
  }

  require_dtype(source, "tensor of values", x.dtype());
  const Selection selection(x, indices);
  const Tensor changed = put_slices(options.accumulate ? ir::Combine::add : ir::Combine::set, selection.joined,
                                    selection.places.front(), selection.positions, source);
  return made_dense(movedim(reshape(changed, movedim(x, selection.dims, selection.places).shape()), selection.places,
                            selection.dims));
}

}  // namespace braze
