// Convolutions and pools.
#include "importer/operators/operators.hpp"
#include "importer/operators/shared.hpp"
#include "ir/graph/scalar.hpp"

namespace braze::importer {
namespace {

/// How a kernel moves over the dimensions after the batch and the channels.
struct Windows {
  Windows(const Call& c, const Shape& of_image, const Shape& of_kernel)
      : image(of_image),
        kernel(of_kernel),
        strides(c.attribute("strides", Ints(kernel.size(), 1))),
        dilations(c.attribute("dilations", Ints(kernel.size(), 1))),
        auto_pad(c.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})) {
    const Ints pads = auto_pad == "NOTSET" ? c.attribute("pads", Ints(2 * rank())) : Ints(2 * rank());
    if (rank() < 1 || std::ssize(image) != rank() || std::ssize(strides) != rank() || std::ssize(dilations) != rank() ||
        std::ssize(pads) != 2 * rank())
      support::fail("its kernel has {} dimensions, and its input or its attributes have another number", rank());
    for (int64_t d = 0; d < rank(); ++d) {
      support::require(kernel[d] > 0 && strides[d] > 0 && dilations[d] > 0,
                       "its sizes, strides and dilations must be positive");
      before.push_back(pads[d]);
      after.push_back(pads[rank() + d]);
      if (is_same())
        split(d, detail::larger((detail::divide_up(image[d], strides[d]) - 1) * strides[d] + span(d) - image[d], 0));
    }
    beyond = Ints(rank());
    for (int64_t d = 0; d < rank() && c.flag("ceil_mode") && auto_pad == "NOTSET"; ++d) {
      const Dim padded = before[d] + image[d] + after[d];
      const Dim count = detail::smaller(detail::divide_up(padded - span(d), strides[d]) + 1,
                                        detail::divide_up(before[d] + image[d], strides[d]));
      beyond[d] = detail::larger((count - 1) * strides[d] + span(d) - padded, 0);
    }
  }
  Windows(const Call& c, const Tensor& x, const Shape& of_kernel)
      : Windows(c, part(x.shape(), 2, x.dim()), of_kernel) {}
  Windows(const Call& c, const Tensor& x) : Windows(c, x, c.attribute<Ints>("kernel_shape")) {}

  int64_t rank() const { return std::ssize(kernel); }
  bool is_same() const { return auto_pad.starts_with("SAME"); }
  Dim span(int64_t d) const { return (kernel[d] - 1) * dilations[d] + 1; }

  void split(int64_t d, const Dim& padding) {
    const Dim larger_half = detail::divide_up(padding, 2);
    before[d] = auto_pad == "SAME_UPPER" ? padding - larger_half : larger_half;
    after[d] = padding - before[d];
  }

  /// Whether Braze's operators take this padding.
  bool is_even() const {
    return std::ranges::equal(before, after, [](const Dim& a, const Dim& b) {
      return detail::exact_value(a) >= 0 && detail::exact_value(a) == detail::exact_value(b);
    });
  }

  /// For `pad`.
  Shape widths(int64_t sign = 1) const {
    Shape all;
    for (int64_t d = rank(); d-- > 0;) all = all + Shape{before[d] * sign, (after[d] + beyond[d]) * sign};
    return all;
  }

  /// [..., windows..., kernel...], of a tensor that is padded already.
  Tensor of_padded(Tensor x) const {
    const int64_t first = x.dim() - rank();
    for (int64_t d = 0; d < rank(); ++d)
      x = slice(unfold(x, first + d, span(d), strides[d]), -1, 0, std::nullopt, dilations[d]);
    return x;
  }
  Tensor of(const Tensor& x, const Tensor& filler) const { return of_padded(pad(x, widths(), {.value = filler})); }
  Ints within() const { return axes_between(-rank(), 0); }

  Shape image, kernel;
  Ints strides, dilations;
  std::string_view auto_pad;
  Shape before, after;
  Shape beyond;  // how far the last window reaches past the padding, when the count is rounded up
};

template <class Function>
Function for_rank(int64_t rank, Function one, Function two, Function three) {
  if (rank > 3) support::fail("Braze has this in up to 3 dimensions, and not in {}", rank);
  return std::array{one, two, three}.at(rank - 1);
}

Results convolve_transposed(const Call& c) {
  const Tensor x = c[0], weight = c[1];
  Windows windows(c, x, part(weight.shape(), 2, weight.dim()));
  const int64_t rank = windows.rank();
  const Ints extra = c.attribute("output_padding", Ints(rank));
  const Ints wanted = c.attribute("output_shape", Ints());
  support::require(std::ssize(extra) == rank && (wanted.empty() || std::ssize(wanted) >= rank),
                   "it needs a size for each dimension");
  bool is_plain = true;
  for (int64_t d = 0; d < rank; ++d) {
    const Dim whole = (windows.image[d] - 1) * windows.strides[d] + windows.span(d) + extra[d];
    if (!wanted.empty() || windows.is_same()) {
      const Dim excess =
          whole - (wanted.empty() ? windows.image[d] * windows.strides[d] : wanted[wanted.size() - rank + d]);
      windows.split(d, detail::larger(excess, 0));
      windows.after[d] += detail::smaller(excess, 0);
    }
    is_plain &= extra[d] >= 0 && extra[d] < windows.strides[d];
  }
  const auto function = for_rank(rank, conv_transpose1d, conv_transpose2d, conv_transpose3d);
  ConvTransposeOptions options{
      .stride = windows.strides, .groups = c.integer("group", 1), .dilation = windows.dilations};
  if (is_plain && windows.is_even()) {
    options.bias = c.optional(2);
    options.padding = windows.before;
    options.output_padding = extra;
    return function(x, weight, options);
  }
  for (int64_t d = 0; d < rank; ++d) windows.after[d] -= extra[d];
  const Tensor result = pad(function(widened(x), widened(weight), options), windows.widths(-1));
  return (c.has(2) ? result + along(c[2], 1, x.dim()) : result).to(x.dtype());
}

Results max_pool(const Call& c) {
  const Tensor x = c[0];
  const Windows windows(c, x);
  const ir::Scalar lowest = identity(ir::Combine::max, x.dtype());
  const Tensor padded = pad(x, windows.widths(),
                            {.value = is_floating_point(x.dtype()) ? Tensor(lowest.real()) : Tensor(lowest.integer())});
  const Tensor largest = for_rank(windows.rank(), max_pool1d, max_pool2d, max_pool3d)(
      padded, windows.kernel, {.stride = windows.strides, .dilation = windows.dilations});
  if (!c.wants(1)) return largest;

  const Dim area = product(windows.image);
  const Tensor patches = windows.of_padded(padded);
  const Tensor is_largest = (patches == reshape(largest, largest.shape() + Ints(windows.rank(), 1))) | isnan(patches);
  Tensor first =
      amin(where(is_largest, windows.of(reshape(c.range(area), windows.image), area), area), windows.within());
  if (c.flag("storage_order")) {
    const Shape reversed =
        std::vector(std::make_reverse_iterator(windows.image.end()), std::make_reverse_iterator(windows.image.begin()));
    Ints order = axes_between(0, windows.rank());
    std::ranges::reverse(order);
    first = take(permute(reshape(c.range(area), reversed), order), first);
  }
  const Shape planes = part(x.shape(), 0, 2);
  return {largest, first + reshape(c.range(product(planes)), planes + Ints(windows.rank(), 1)) * area};
}

Results average_pool(const Call& c) {
  const Tensor x = c[0];
  const Windows windows(c, x);
  Windows counted = windows;
  for (int64_t d = 0; d < windows.rank() && c.flag("count_include_pad"); ++d) {
    counted.image[d] += std::exchange(counted.before[d], 0) + std::exchange(counted.after[d], 0);
    // With no padding given, ONNX's reference takes what rounding up adds for that.
    if (!c.has("pads")) counted.image[d] += std::exchange(counted.beyond[d], 0);
  }
  const Tensor totals = sum(windows.of(widened(x), 0), windows.within());
  return (totals / sum(counted.of(ones(counted.image, c.as(totals.dtype())), 0), windows.within())).to(x.dtype());
}

Tensor p_norm(const Call& c, const Tensor& x, const Ints& axes, bool keepdim) {
  return norm(x, static_cast<double>(c.integer("p", 2)), axes, {.keepdim = keepdim});
}

Results lp_pool(const Call& c) {
  const Windows windows(c, c[0]);
  return p_norm(c, windows.of(c[0], 0), windows.within(), false);
}

template <Tensor (*pool)(const Call&, const Tensor&, const Ints&)>
Results global_pool(const Call& c) {
  const Tensor x = unsqueeze(c[0], -1);  // so that there is an axis to pool
  return squeeze(pool(c, x, axes_between(2, x.dim())), -1);
}

Tensor global_average(const Call& /*c*/, const Tensor& x, const Ints& axes) { return mean(x, axes, {.keepdim = true}); }
Tensor global_max(const Call& /*c*/, const Tensor& x, const Ints& axes) { return amax(x, axes, {true}); }
Tensor global_norm(const Call& c, const Tensor& x, const Ints& axes) { return p_norm(c, x, axes, true); }

Results max_unpool(const Call& c) {
  const Tensor x = c[0];
  const Windows windows(c, x);
  Shape shape = part(x.shape(), 0, 2);
  for (int64_t d = 0; d < windows.rank(); ++d)
    shape.push_back((windows.image[d] - 1) * windows.strides[d] + windows.kernel[d] - windows.before[d] -
                    windows.after[d]);
  if (c.has(2)) shape = c.sizes(2);
  return reshape(scatter(zeros({product(shape)}, c.as(x.dtype())), 0, flatten(c[1]), flatten(x)), shape);
}

Results columns_to_image(const Call& c) {
  const Tensor x = c[0];
  require_rank(x, "input", 3, 3);
  const Windows windows(c, c.sizes(1), c.sizes(2));
  const Dim area = product(windows.image);
  // The padding goes to one place after the image.
  const Tensor positions = movedim(windows.of(reshape(c.range(area), windows.image), area), windows.within(),
                                   axes_between(0, windows.rank()));
  const Shape planes{x.size(0), x.size(1) / product(windows.kernel)};
  const Tensor sums = index_add(zeros(planes + Shape{area + 1}, c.as(x.dtype())), 2, flatten(positions),
                                reshape(x, planes + Shape{positions.numel()}));
  return reshape(narrow(sums, 2, 0, area), planes + windows.image);
}

Results deformable_convolution(const Call& c) {
  // In f32, a whole position would not survive the way to [-1, 1] and back.
  const Tensor x = c[0].to(f64), weight = c[1].to(f64);
  require_rank(x, "input", 4, 4);
  const Windows windows(c, x, part(weight.shape(), 2, weight.dim()));
  const Dim batch = x.size(0), fields = c.integer("offset_group", 1), taps = product(windows.kernel),
            groups = c.integer("group", 1);
  const Shape places = part(c[2].shape(), 2, 4);
  const Tensor offsets = reshape(c[2].to(f64), Shape{batch * fields} + windows.kernel + Shape{2} + places);
  Tensors grid;
  for (const int64_t d : {1, 0}) {
    const Tensor resting = along(c.range(windows.kernel[d]) * windows.dilations[d], d, 4) +
                           along(c.range(places[d]) * windows.strides[d] - windows.before[d], 2 + d, 4);
    grid.push_back(((select(offsets, 3, d) + resting) * 2 + 1) / windows.image[d] - 1);
  }
  Tensor samples = grid_sample(reshape(x, Shape{batch * fields, x.size(1) / fields} + windows.image),
                               reshape(stack(grid, -1), {batch * fields, taps, product(places), 2}));
  if (c.has(4)) samples = samples * reshape(c[4], {batch * fields, 1, taps, product(places)});
  const Tensor products = matmul(reshape(weight, {groups, -1, weight.size(1) * taps}),
                                 reshape(samples, {batch, groups, weight.size(1) * taps, product(places)}));
  const Tensor result = reshape(products, Shape{batch, weight.size(0)} + places);
  return (c.has(3) ? result + along(c[3], 1, 4) : result).to(c[0].dtype());
}

Results causal_convolution(const Call& c) {
  const Tensor x = c[0], weight = c[1];
  const int64_t dilation = c.integer("dilation", 1);
  const Dim history = (weight.size(-1) - 1) * dilation;
  const Tensor whole = c.has(3) ? cat({c[3], x}, 2) : pad(x, {history, 0});
  const Tensor state = narrow(whole, 2, x.size(2), history);
  if (x.size(2) == 0) return {x, state};
  Tensor result = conv1d(widened(whole), widened(weight), {.dilation = dilation, .groups = x.size(1)});
  if (c.has(2)) result = result + along(c[2], 1, 3);
  return {(c.choice("activation", {"none", "silu", "swish"}) == "none" ? result : silu(result)).to(x.dtype()), state};
}

}  // namespace

Tensor convolve(const Call& c, const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias) {
  const Windows windows(c, x, part(weight.shape(), 2, weight.dim()));
  const auto function = for_rank(windows.rank(), conv1d, conv2d, conv3d);
  ConvOptions options{
      .bias = bias, .stride = windows.strides, .dilation = windows.dilations, .groups = c.integer("group", 1)};
  if (!windows.is_even()) return function(pad(x, windows.widths()), weight, options);
  options.padding = windows.before;
  return function(x, weight, options);
}

Operators windows_operators() {
  return {
      {"AveragePool", average_pool},
      {"CausalConvWithState", causal_convolution},
      {"Col2Im", columns_to_image},
      {"Conv", [](const Call& c) { return convolve(c, c[0], c[1], c.optional(2)); }},
      {"ConvTranspose", convolve_transposed},
      {"DeformConv", deformable_convolution},
      {"GlobalAveragePool", global_pool<global_average>},
      {"GlobalLpPool", global_pool<global_norm>},
      {"GlobalMaxPool", global_pool<global_max>},
      {"LpPool", lp_pool},
      {"MaxPool", max_pool},
      {"MaxUnpool", max_unpool},
  };
}

}  // namespace braze::importer
