// Sliding windows over the last dimensions of a tensor: what convolution and pooling have in common.
#pragma once
#include "frontend/ops/common/views.hpp"

namespace braze::frontend {

/// Along one dimension.
struct Window {
  Dim size;
  int64_t stride = 1, dilation = 1;
  Dim before = 0, after = 0;  // padding; negative crops
  bool rounds_up = false;     // a last window that sticks out counts, unless it starts past the elements

  Dim span() const { return (size - 1) * dilation + 1; }
  /// How many fit in `length` elements and the padding. Rejects a length that holds none.
  Dim count_in(const Dim& length) const;
};

/// Padded equally on both sides. Each of the lists has one number, or one for each size.
std::vector<Window> make_windows(const Shape& sizes, const Extents& stride, const Extents& padding,
                                 const Extents& dilation);

/// [leading..., lengths...] as [leading..., sizes..., counts...], with `filler` in the padding.
Tensor slide(const Tensor& x, const std::vector<Window>& windows, const Tensor& filler);

/// As the options of a composite: for each window its size, stride, dilation and the two paddings, and then `others`.
Shape options_of(const std::vector<Window>& windows, const Shape& others);

}  // namespace braze::frontend
