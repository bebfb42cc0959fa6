#include <cmath>

#include "braze/detail/components.hpp"
#include "braze/ops.hpp"
#include "frontend/ops/common/positions.hpp"
#include "frontend/ops/networks/pooling.hpp"

namespace braze {

using namespace frontend;

namespace {

/// One of the neighbours that a sample is a weighted sum of. Its position is a whole floating-point number.
struct Tap {
  Tensor position, weight;
};

/// Keys's cubic with the slope `a`, at a distance of up to 1, and from 1 to 2.
Tensor cubic_near(const Tensor& x, double a) { return ((a + 2) * x - (a + 3)) * x * x + 1; }
Tensor cubic_far(const Tensor& x, double a) { return ((a * x - 5 * a) * x + 8 * a) * x - 4 * a; }

std::vector<Tap> taps_around(const Tensor& coordinate, Interpolation mode) {
  if (mode == Interpolation::nearest) return {{round(coordinate), 1}};
  const Tensor below = floor(coordinate);
  const Tensor t = coordinate - below;
  if (mode != Interpolation::bicubic) return {{below, 1 - t}, {below + 1, t}};
  constexpr double a = -0.75;  // PyTorch's
  return {{below - 1, cubic_far(t + 1, a)},
          {below, cubic_near(t, a)},
          {below + 1, cubic_near(1 - t, a)},
          {below + 2, cubic_far(2 - t, a)}};
}

/// One dimension, and what it is to become.
struct Resizing {
  int dim;
  Dim size;
  std::optional<double> factor;
};

/// Whole factors and their reciprocals keep a symbolic size symbolic.
Dim scaled_size(const Dim& size, double factor) {
  constexpr double largest = 0x1p31;
  if (!(factor > 1 / largest && factor < largest)) reject("the scale factor {} is out of range", factor);
  int exponent = 0;
  if (factor == std::floor(factor)) return size * static_cast<int64_t>(factor);
  if (std::frexp(factor, &exponent) == 0.5) return size / (int64_t{1} << (1 - exponent));
  return ir::Scalar::from_real(static_cast<double>(size) * factor, i64).integer();
}

std::vector<Resizing> plan_resizing(const Tensor& x, const InterpolateOptions& options) {
  const std::vector<double>& factors = options.scale_factor.listed;
  const int64_t count = x.dim() - 2;
  const auto given = std::ssize(options.size.listed) + std::ssize(factors);
  if (options.size.listed.empty() == factors.empty() || (given != 1 && given != count)) {
    reject(
        "needs either a size or a scale factor, with one number or one for each of the last {} dimensions of shape {}",
        count, show(x.shape()));
  }
  std::vector<Resizing> steps;
  for (int d = 0; d < count; ++d) {
    const int which = given == 1 ? 0 : d;
    const Dim size = factors.empty() ? options.size.listed[which] : scaled_size(x.size(d + 2), factors[which]);
    if (size < 1 || x.size(d + 2) < 1)
      reject("cannot resize dimension {} of shape {} to {}", d + 2, show(x.shape()), show(size));
    steps.push_back({d + 2, size, factors.empty() ? std::nullopt : std::optional(factors[which])});
  }
  return steps;
}

/// As Pillow does it: the filter is as much wider as the result is smaller, and its weights within the input sum to 1.
Tensor resize_antialiased(const Tensor& x, const Resizing& to, const InterpolateOptions& options) {
  constexpr double a = -0.5;
  const int radius = options.mode == Interpolation::bicubic ? 2 : 1;
  const Dim size = x.size(to.dim);
  const Dim spans = options.align_corners ? detail::larger(to.size - 1, 1) : to.size;
  Tensor scale = Tensor(options.align_corners ? size - 1 : size).to(x.dtype()) / spans;
  if (options.align_corners) scale = where(Tensor(to.size) == 1, 0, scale);
  if (to.factor && !options.align_corners) scale = Tensor(1 / *to.factor).to(x.dtype());
  scale = where(Tensor(size) == Tensor(to.size), 1, scale);
  const Tensor widening = clamp_min(scale, 1);
  const Dim taps = 2 * radius * ((size + spans - 1) / spans) + 1;

  const Tensor centre = unsqueeze((iota(to.size).to(x.dtype()) + 0.5) * scale, 1);
  const Tensor positions = clamp_min(floor(centre - radius * widening + 0.5), 0) + iota(taps);
  const Tensor distance = abs((positions - centre + 0.5) / widening);
  const Tensor filter =
      radius == 1 ? 1 - distance : where(distance < 1, cubic_near(distance, a), cubic_far(distance, a));
  const Tensor is_inside = (distance < radius) & (positions < size);
  const Tensor weights = where(is_inside, filter, 0);
  auto spread = [&](const Tensor& each) {
    return unflatten(along(flatten(each), to.dim, x.dim()), to.dim, {to.size, taps});
  };
  const Tensor taken = take_slices(x, to.dim, flatten(clamp_max(positions.to(position_type(size)), size - 1)));
  const Tensor terms = unflatten(taken, to.dim, {to.size, taps}) * spread(weights / sum(weights, 1, {.keepdim = true}));
  return sum(where(spread(is_inside), terms, 0), to.dim + 1);
}

Tensor resize(const Tensor& x, const Resizing& to, const InterpolateOptions& options) {
  const bool is_nearest = options.mode == Interpolation::nearest || options.mode == Interpolation::nearest_exact;
  // PyTorch finds the nearest position in f32 whatever the dtype, and its rounding decides between neighbours.
  const DType dtype = is_nearest ? f32 : x.dtype();
  const Dim size = x.size(to.dim);
  const Tensor position = iota(to.size).to(dtype);
  const Tensor scale = to.factor ? Tensor(1 / *to.factor).to(dtype) : Tensor(size).to(dtype) / to.size;
  auto slices_at = [&](const Tensor& whole) {
    return take_slices(x, to.dim, clamp(whole.to(position_type(size)), 0, size - 1));
  };
  if (is_nearest) return slices_at((options.mode == Interpolation::nearest ? position : position + 0.5) * scale);

  Tensor coordinate = options.align_corners ? position * (Tensor(size - 1).to(dtype) / clamp_min(to.size - 1, 1))
                                            : (position + 0.5) * scale - 0.5;
  // In the linear modes, a size that stays is a copy, whatever the factor.
  if (options.mode != Interpolation::bicubic)
    coordinate = where(Tensor(size) == Tensor(to.size), position, clamp_min(coordinate, 0));
  Tensor result = -0.0;
  for (const Tap& tap : taps_around(coordinate, options.mode))
    result = result + slices_at(tap.position) * along(tap.weight, to.dim, x.dim());
  return result;
}

/// Brings a coordinate back between 0 and size - 1, unless the padding is zeros.
Tensor fold_inside(Tensor coordinate, const Dim& size, const GridSampleOptions& options) {
  if (options.padding_mode == GridPadding::zeros) return coordinate;
  if (options.padding_mode == GridPadding::reflection) {
    const double edge = options.align_corners ? 0 : -0.5;
    const Tensor span = clamp_min(options.align_corners ? size - 1 : size, 1);
    coordinate = edge + span - abs(fmod(abs(coordinate - edge), span * 2) - span);
  }
  // On the border itself there is no gradient, as in PyTorch. NaN goes to 0.
  return where(coordinate > 0, where(coordinate < size - 1, coordinate, size - 1), 0);
}

/// A neighbour in all dimensions so far.
struct Corner {
  Tensor position, weight, is_inside;
};

std::vector<Corner> corners_along(const std::vector<Corner>& outer, const Tensor& normalized, const Dim& size,
                                  const GridSampleOptions& options) {
  const Tensor coordinate =
      options.align_corners ? (normalized + 1) / 2 * (size - 1) : ((normalized + 1) * size - 1) / 2;
  const bool folds_taps = options.mode == Interpolation::bicubic;
  std::vector<Corner> corners;
  for (const Tap& tap : taps_around(folds_taps ? coordinate : fold_inside(coordinate, size, options), options.mode)) {
    const Tensor position = folds_taps ? fold_inside(tap.position, size, options) : tap.position;
    const Tensor is_inside = (position >= 0) & (position < size);
    for (const Corner& each : outer) {
      corners.push_back(
          {each.position * size + position.to(i64), each.weight * tap.weight, each.is_inside & is_inside});
    }
  }
  return corners;
}

}  // namespace

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  BRAZE_OPERATOR(interpolate, x, options);
  const Interpolation mode = options.mode;
  const bool is_planar = mode == Interpolation::bilinear || mode == Interpolation::bicubic;
  require_rank(x, "input", is_planar ? 4 : mode == Interpolation::trilinear ? 5 : 3, is_planar ? 4 : 5);
  const bool is_nearest = mode == Interpolation::nearest || mode == Interpolation::nearest_exact;
  if (options.align_corners && (is_nearest || mode == Interpolation::area))
    reject("align_corners needs a linear or cubic mode");
  if (options.antialias && (is_nearest || mode == Interpolation::area))
    reject("antialias needs a linear or cubic mode");
  const std::vector<Resizing> steps = plan_resizing(x, options);
  if (mode == Interpolation::area) {
    Shape sizes;
    for (const Resizing& step : steps) sizes.push_back(step.size);
    return pool_to_sizes(ir::Combine::add, x, sizes);
  }
  if (!is_nearest) require_floating_point(x);
  Tensor result = is_nearest ? x : to_compute_type(x);
  for (const Resizing& step : std::views::reverse(steps))
    result = (options.antialias ? resize_antialiased : resize)(result, step, options);
  return cast(result, x.dtype());
}

Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options) {
  BRAZE_OPERATOR(grid_sample, x, grid, options);
  require_floating_point(x);
  require_rank(x, "input", 4, options.mode == Interpolation::bicubic ? 4 : 5);
  require_rank(grid, "grid", x.dim(), x.dim());
  require_dtype(grid, "grid", x.dtype());
  const int64_t count = x.dim() - 2;
  const Shape points = part_of(grid.shape(), 1, count + 1);
  require_shape(grid, "grid", spliced({x.size(0), count}, 1, 1, points));
  if (options.mode == Interpolation::nearest_exact || options.mode == Interpolation::area)
    reject("the mode must be nearest, linear or bicubic");

  std::vector<Corner> corners{{0, 1, true}};
  for (int64_t d = 0; d < count; ++d) {
    if (x.size(d + 2) < 1) reject("the input of shape {} has no positions", show(x.shape()));
    const Tensor normalized =
        reshape(select(to_compute_type(grid), -1, count - 1 - d), {x.size(0), 1, product(points)});
    corners = corners_along(corners, normalized, x.size(d + 2), options);
  }
  const Tensor planes = flatten(to_compute_type(x), 2);
  Tensor result = options.mode == Interpolation::nearest ? -0.0 : 0.0;  // a copy keeps a -0, and a sum does not
  for (const auto& [position, weight, is_inside] : corners) {
    const Tensor neighbour = gather_at(planes, 2, spread_to(position, {x.size(0), x.size(1), product(points)}));
    result = result + where(is_inside, neighbour, 0) * weight;
  }
  return cast(unflatten(result, 2, points), x.dtype());
}

}  // namespace braze
