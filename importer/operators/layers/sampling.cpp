// Resizing, and sampling at given points.
#include <cmath>

#include "importer/operators/operators.hpp"
#include "importer/operators/shared.hpp"

namespace braze::importer {
namespace {

/// One axis of a resize.
struct Stretch {
  int64_t axis;
  Dim size;
  std::optional<double> scale;    // if the size follows from it, and not it from the size
  Tensor start = 0.0, end = 1.0;  // of the region of interest
};

Dim scaled_size(const Call& c, const Dim& size, double scale) {
  support::require(scale > 0 && scale < 0x1p31, "a scale is out of range");
  if (scale == std::floor(scale)) return size * static_cast<int64_t>(scale);
  if (int exponent = 0; scale > 0x1p-31 && std::frexp(scale, &exponent) == 0.5)
    return size / static_cast<int64_t>(1 / scale);
  return c.read_size(floor(scalar_tensor(size, c.as(f32)) * scale).to(i64));
}

std::vector<Stretch> stretches_of(const Call& c, const Tensor& x) {
  const Ints axes = c.attribute("axes", axes_between(0, x.dim()));
  const size_t of_scales = c.opset() < 11 ? 1 : 2;
  const bool has_sizes = c.has(3) && c[3].numel() > 0;
  Shape sizes = has_sizes ? c.sizes(3) : Shape();
  Reals scales;
  if (!has_sizes) scales = c.has("scales") ? c.attribute<Reals>("scales") : c.numbers(of_scales);
  support::require(sizes.size() + scales.size() == axes.size(), "it needs a size or a scale for each axis");
  if (const auto policy = c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
      has_sizes && policy != "stretch") {
    for (int64_t i = 0; i < std::ssize(axes); ++i)
      scales.push_back(static_cast<double>(sizes[i]) / static_cast<double>(x.size(axes[i])));
    scales.assign(axes.size(), policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));
    for (int64_t i = 0; i < std::ssize(axes); ++i)
      sizes[i] = std::llround(scales[i] * static_cast<double>(x.size(axes[i])));
  }
  std::vector<Stretch> all;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const int64_t axis = Call::wrap_axis(axes[i], x.dim());
    all.push_back({axis, has_sizes ? sizes[i] : scaled_size(c, x.size(axis), scales[i]),
                   scales.empty() ? std::nullopt : std::optional(scales[i])});
  }
  return all;
}

class Resizer {
 public:
  explicit Resizer(const Call& c)
      : c_(c),
        mode_(c.choice("mode", {"nearest", "linear", "cubic", "bilinear"})),
        transform_(c.opset() < 11
                       ? "asymmetric"
                       : c.choice("coordinate_transformation_mode",
                                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        rounding_(c.opset() < 11
                      ? "floor"
                      : c.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        real_(c[0].dtype() == f64 ? f64 : f32) {}

  Tensor run() const {
    const Tensor given = c_[0];
    Tensor x = mode_ == "nearest" ? given : given.to(real_);
    std::vector<Stretch> stretches = stretches_of(c_, x);
    const bool crops = transform_ == "tf_crop_and_resize";
    Tensor is_outside = false;
    for (int64_t i = 0; i < std::ssize(stretches); ++i) {
      Stretch& each = stretches[i];
      const Dim size = x.size(each.axis);
      if (!crops && each.scale.value_or(1) == 1 && detail::exact_value(each.size - size) == 0) continue;
      if (crops)
        each.start = select(c_[1], 0, i).to(real_), each.end = select(c_[1], 0, std::ssize(stretches) + i).to(real_);
      const Tensor places = places_of(each, size);
      if (crops) is_outside = is_outside | along((places < 0) | (places > size - 1), each.axis, x.dim());
      x = mode_ == "nearest" ? nearest(x, each, places) : filtered(x, each, places);
    }
    if (x.dtype() != given.dtype() && !is_floating_point(given.dtype())) {
      const ElementType& type = element_type(given.dtype());
      x = type.bits < 32 ? clamp(round(x), type.lowest(), type.highest()) : round(x);
    }
    x = x.to(given.dtype());
    return crops
               ? masked_fill(x, is_outside, scalar_tensor(c_.real("extrapolation_value", 0), c_.as(f32)).to(x.dtype()))
               : x;
  }

 private:
  /// Where each new element lies among the old ones.
  Tensor places_of(const Stretch& to, const Dim& size) const {
    const Tensor steps = c_.range(to.size, real_);
    const Tensor scale = to.scale ? Tensor(*to.scale) : scalar_tensor(to.size, c_.as(real_)) / size;
    const Tensor gaps = clamp_min(scalar_tensor(to.size - 1, c_.as(real_)), 1), is_single = Tensor(to.size) == 1;
    if (transform_ == "asymmetric") return steps / scale;
    if (transform_ == "tf_half_pixel_for_nn") return (steps + 0.5) / scale;
    if (transform_ == "align_corners") return steps * (size - 1) / gaps;
    if (transform_ == "tf_crop_and_resize")
      return where(is_single, (to.start + to.end) * 0.5 * (size - 1),
                   to.start * (size - 1) + steps * (to.end - to.start) * (size - 1) / gaps);
    Tensor centres = (steps + 0.5) / scale - 0.5;
    if (transform_ == "pytorch_half_pixel") return where(is_single, 0, centres);
    return transform_ == "half_pixel" ? centres : centres + (Tensor(size) - Tensor(to.size) / scale) * 0.5;
  }

  Tensor nearest(const Tensor& x, const Stretch& to, const Tensor& places) const {
    const Dim size = x.size(to.axis);
    const bool repeats =
        rounding_ == "floor" ? transform_ == "asymmetric" : rounding_ != "ceil" && transform_ == "half_pixel";
    if (repeats && to.scale && to.scale == std::floor(*to.scale))
      return repeat_interleave(x, static_cast<int64_t>(*to.scale), to.axis);
    const double lean = rounding_.starts_with("round") ? 0.5 : 0;
    const Tensor rounded =
        rounding_ == "floor" || rounding_ == "round_prefer_ceil" ? floor(places + lean) : ceil(places - lean);
    return index_select(x, to.axis, clamp(rounded.to(i64), 0, size - 1));
  }

  Tensor weight_at(const Tensor& distance) const {
    if (mode_ != "cubic") return clamp_min(1 - distance, 0);
    const double a = c_.real("cubic_coeff_a", -0.75);
    const Tensor far = (((distance - 5) * distance + 8) * distance - 4) * a;
    return where(distance <= 1, (distance * (a + 2) - (a + 3)) * square(distance) + 1, where(distance < 2, far, 0));
  }

  Tensor filtered(const Tensor& x, const Stretch& to, const Tensor& places) const {
    constexpr int64_t most_written_out = 4;  // taps, as a cubic has
    const Dim size = x.size(to.axis);
    double squeezing = 1;
    if (c_.flag("antialias"))
      squeezing = std::min(to.scale ? *to.scale : static_cast<double>(to.size) / static_cast<double>(size), 1.0);
    const auto reach = static_cast<int64_t>(std::ceil((mode_ == "cubic" ? 2 : 1) / std::max(squeezing, 0x1p-31)));
    const Tensor taps = unsqueeze(floor(places), 1) + (c_.range(2 * reach, real_) - (reach - 1));
    Tensor weights = weight_at(abs(taps - unsqueeze(places, 1)) * squeezing);
    if (c_.flag("exclude_outside")) weights = where((taps >= 0) & (taps < size), weights, 0);
    if (c_.flag("exclude_outside") || c_.flag("antialias")) weights = weights / sum(weights, 1, {.keepdim = true});
    const Tensor positions = clamp(taps.to(i64), 0, size - 1);
    if (2 * reach > most_written_out)
      return sum(take_along(x, to.axis, positions) * reshape(weights, weights.shape() + Ints(x.dim() - 1 - to.axis, 1)),
                 to.axis + 1);
    Tensor total = -0.0;
    for (int64_t tap = 0; tap < 2 * reach; ++tap)
      total = total +
              index_select(x, to.axis, select(positions, 1, tap)) * along(select(weights, 1, tap), to.axis, x.dim());
    return total;
  }

  const Call& c_;
  std::string_view mode_, transform_, rounding_;
  DType real_;
};

Results sample_grid(const Call& c) {
  GridSampleOptions options{.align_corners = c.flag("align_corners")};
  const std::string_view mode = c.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = c.choice("padding_mode", {"zeros", "border", "reflection"});
  if (!mode.ends_with("linear")) options.mode = mode == "nearest" ? Interpolation::nearest : Interpolation::bicubic;
  if (padding != "zeros") options.padding_mode = padding == "border" ? GridPadding::border : GridPadding::reflection;
  const Tensor grid = widened(c[1]);
  return grid_sample(c[0].to(grid.dtype()), grid, options).to(c[0].dtype());
}

Results affine_grid(const Call& c) {
  const Tensor transforms = widened(c[0]);
  const Shape all = c.sizes(1), image = part(all, 2, std::ssize(all));
  Tensors coordinates;
  for (int64_t d = std::ssize(image); d-- > 0;) {
    const Tensor doubled = c.range(image[d], transforms.dtype()) * 2;
    const Tensor line =
        c.flag("align_corners") ? doubled / clamp_min(image[d] - 1, 1) - 1 : (doubled + 1) / image[d] - 1;
    coordinates.push_back(expand(along(line, d, std::ssize(image)), image));
  }
  coordinates.push_back(ones(image, c.as(transforms.dtype())));
  const Tensor points = reshape(stack(coordinates, -1), {product(image), coordinates.size()});
  return unflatten(matmul(points, transpose(transforms, 1, 2)), 1, image).to(c[0].dtype());
}

}  // namespace

Operators sampling_operators() {
  return {
      {"AffineGrid", affine_grid},
      {"GridSample", sample_grid},
      {"Resize", [](const Call& c) { return Resizer(c).run(); }},
      {"Upsample", [](const Call& c) { return Resizer(c).run(); }},
  };
}

}  // namespace braze::importer
