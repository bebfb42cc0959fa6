#include "frontend/ops/networks/windows.hpp"

#include "braze/ops.hpp"

namespace braze::frontend {

Dim Window::count_in(const Dim& length) const {
  const Dim room = before + length + after - span() + (rounds_up ? stride - 1 : 0);
  if (length < 1 || room < 0) {
    reject("a window that spans {} does not fit in a size of {} with padding of {} and {}", show(span()), show(length),
           show(before), show(after));
  }
  const ir::Expr count = to_expr(room / stride + 1);
  return to_dim(rounds_up ? ir::min(count, ir::ceildiv(to_expr(before + length), stride)) : count);
}

std::vector<Window> make_windows(const Shape& sizes, const Extents& stride, const Extents& padding,
                                 const Extents& dilation) {
  const int64_t count = std::ssize(sizes);
  const std::vector<int64_t> strides = per_dimension(stride, "the stride", count, 1);
  const std::vector<int64_t> paddings = per_dimension(padding, "the padding", count, 0);
  const std::vector<int64_t> dilations = per_dimension(dilation, "the dilation", count, 1);
  std::vector<Window> windows;
  for (int64_t d = 0; d < count; ++d) {
    if (sizes[d] < 1) reject("the kernel's sizes {} must be positive", show(sizes));
    windows.push_back({sizes[d], strides[d], dilations[d], paddings[d], paddings[d]});
  }
  return windows;
}

Shape options_of(const std::vector<Window>& windows, const Shape& others) {
  std::vector<Dim> options;
  for (const Window& each : windows)
    options.insert(options.end(), {each.size, each.stride, each.dilation, each.before, each.after});
  options.insert(options.end(), others.begin(), others.end());
  return options;
}

Tensor slide(const Tensor& x, const std::vector<Window>& windows, const Tensor& filler) {
  const auto count = static_cast<int>(windows.size());
  const int leading = static_cast<int>(x.dim()) - count;
  Shape widths;
  bool pads = false;
  for (const Window& window : std::views::reverse(windows)) {
    widths.push_back(window.before);
    widths.push_back(window.rounds_up ? window.after + std::min<Dim>(window.stride, window.span()) - 1 : window.after);
    pads |= !known_equal(widths[-2], 0) || !known_equal(widths[-1], 0);
  }
  Tensor result = pads ? pad(x, widths, {.value = filler}) : x;
  std::vector<int> places;
  for (int d = 0; d < count; ++d) {
    const Window& window = windows[d];
    places.push_back(leading + 2 * d);
    result = windows_of(result, places.back(), window.count_in(x.size(leading + d)), window.stride, window.size,
                        window.dilation);
  }
  return movedim(result, places, dims_between(leading + count, leading + 2 * count));
}

}  // namespace braze::frontend
