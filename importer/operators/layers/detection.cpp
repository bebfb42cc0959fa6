#include "braze/control.hpp"
#include "importer/operators/operators.hpp"
#include "importer/operators/shared.hpp"

namespace braze::importer {
namespace {

/// Boxes as [..., 2], by their lower and their upper corners.
using Corners = std::pair<Tensor, Tensor>;

Tensor overlap_of(const Corners& a, const Corners& b) {
  auto area = [](const Tensor& low, const Tensor& high) { return prod(clamp_min(high - low, 0), -1); };
  const Tensor shared = area(maximum(a.first, b.first), minimum(a.second, b.second));
  return shared / (area(a.first, a.second) + area(b.first, b.second) - shared);
}

Results suppress_non_maxima(const Call& c) {
  require_rank(c[0], "list of boxes", 3, 3);
  require_rank(c[1], "list of scores", 3, 3);
  const auto [scores, by_score] = sort(c[1], -1, {.descending = true});
  const Tensor passes = c.has(4) ? scores > c.scalar(4) : ones_like(scores, {boolean});
  // Few boxes pass as a rule, and the work is their number squared.
  const Tensor ranks = c.range(c.read_size(count_nonzero(any(passes, {0, 1}))));
  const Tensor order = index_select(by_score, 2, ranks);
  const Tensors halves = split(take_along_dim(unsqueeze(c[0], 1), unsqueeze(order, -1), 2), 2, -1);
  support::require(halves.size() == 2, "a box has four numbers");
  const Corners boxes = c.flag("center_point_box")
                            ? Corners{halves[0] - halves[1] / 2, halves[0] + halves[1] / 2}
                            : Corners{minimum(halves[0], halves[1]), maximum(halves[0], halves[1])};
  const Tensor limit = c.has(3) ? c.scalar(3) : Tensor(0);
  auto suppress = [&](const Tensor& is_alive, const Tensor& rank) {
    auto own = [&](const Tensor& x) { return index_select(x, 2, rank); };
    const Tensor is_covered = overlap_of({own(boxes.first), own(boxes.second)}, boxes) > limit;
    return std::pair(is_alive & ~(own(is_alive) & is_covered & (ranks > rank)), std::tuple());
  };
  const Tensor is_alive = scan(suppress, index_select(passes, 2, ranks), ranks).first;
  const Tensors chosen =
      unbind(nonzero_positions(c, is_alive & (cumsum(is_alive, 2) <= (c.has(2) ? c.scalar(2) : Tensor(0)))), 1);
  return stack({chosen[0], chosen[1], index(order, {chosen[0], chosen[1], chosen[2]})}, 1);
}

/// Along one axis of the image, the samples of each bin of each region: [regions, bins, samples].
struct Samples {
  Samples(const Call& c, const Tensor& regions, int64_t coordinate, const Dim& bins, const Dim& size) {
    const bool is_centred = c.opset() >= 16 && c.choice("coordinate_transformation_mode",
                                                        {"half_pixel", "output_half_pixel"}) == "half_pixel";
    auto edge = [&](int64_t column) {
      return along(select(regions, 1, column) * c.real("spatial_scale", 1) - (is_centred ? 0.5 : 0), 0, 3);
    };
    const Tensor length = edge(coordinate + 2) - edge(coordinate);
    const Tensor width = (is_centred ? length : clamp_min(length, 1)) / bins;
    const int64_t ratio = c.integer("sampling_ratio", 0);
    count = ratio > 0 ? full_like(width, ratio) : ceil(width);
    const Tensor steps = c.range(
        ratio > 0 ? ratio : c.read_size(amax(pad(flatten(count), {0, 1}, {.value = 1})).to(i64)), width.dtype());
    const Tensor places = edge(coordinate) + unsqueeze(c.range(bins, width.dtype()), 1) * width +
                          (steps + 0.5) * width / clamp_min(count, 1);
    exists = steps < count;
    const Tensor is_inside = exists & (places >= -1) & (places <= size), inner = clamp(places, 0, size - 1);
    positions = {floor(inner).to(i64), clamp_max(floor(inner).to(i64) + 1, size - 1)};
    weights = {where(is_inside, 1 - frac(inner), 0), where(is_inside, frac(inner), 0)};
  }

  Tensor count, exists;
  std::array<Tensor, 2> positions, weights;  // of the two neighbours
};

Results align_regions(const Call& c) {
  const Tensor x = widened(c[0]), regions = widened(c[1]);
  require_rank(x, "input", 4, 4);
  const Samples rows(c, regions, 1, c.integer("output_height", 1), x.size(2)),
      columns(c, regions, 0, c.integer("output_width", 1), x.size(3));
  // [regions, rows, samples, columns, samples, channels]
  auto down = [](const Tensor& of) { return reshape(of, of.shape() + Shape{1, 1}); };
  auto across = [](const Tensor& of) { return unsqueeze(unsqueeze(of, 1), 1); };
  const bool averages = c.choice("mode", {"avg", "max"}) == "avg";
  std::optional<Tensor> samples;
  for (const size_t i : {0, 1}) {
    for (const size_t j : {0, 1}) {
      const Tensor corner =
          index(movedim(x, 1, -1), {along(c[2], 0, 5), down(rows.positions.at(i)), across(columns.positions.at(j))});
      const Tensor term = corner * unsqueeze(down(rows.weights.at(i)) * across(columns.weights.at(j)), -1);
      samples = samples ? (averages ? *samples + term : maximum(*samples, term)) : term;
    }
  }
  const Tensor count = unsqueeze(rows.count * columns.count, -1);
  const Tensor exists = unsqueeze(down(rows.exists) & across(columns.exists), -1);
  const Tensor pooled =
      averages ? sum(*samples, {2, 4}) / clamp_min(count, 1)
               : where(count > 0, amax(where(exists, *samples, -std::numeric_limits<double>::infinity()), {2, 4}), 0);
  return movedim(pooled, -1, 1).to(c[0].dtype());
}

}  // namespace

Operators detection_operators() {
  return {
      {"NonMaxSuppression", suppress_non_maxima},
      {"RoiAlign", align_regions},
  };
}

}  // namespace braze::importer
