#include "braze/ops.hpp"
#include "frontend/ops/common/views.hpp"

namespace braze {

using namespace frontend;

namespace {

// Both ask the same, so that a trace serves all widths of one sign, with 0 among the positive.
Dim positive_part(const Dim& width) { return width < 0 ? 0 : width; }
Dim negative_part(const Dim& width) { return width < 0 ? -width : 0; }

/// What goes before and after `x` along `dim`.
std::array<Tensor, 2> margins(const Tensor& x, int dim, const Dim& before, const Dim& after, PadMode mode) {
  const Dim size = x.size(dim);
  const Dim widest = mode == PadMode::reflect ? size - 1 : size;
  if (mode == PadMode::replicate ? size == 0 : before > widest || after > widest) {
    reject("dimension {} of size {} is too short for widths of {} and {} in this mode", dim, show(size), show(before),
           show(after));
  }
  if (mode == PadMode::reflect) return {run_of(x, dim, before, before, -1), run_of(x, dim, size - 2, after, -1)};
  if (mode == PadMode::circular) return {run_of(x, dim, size - before, before), run_of(x, dim, 0, after)};
  auto repeated = [&](const Dim& position, const Dim& width) {
    return spread_to(run_of(x, dim, position, 1), spliced(x.shape(), dim, dim + 1, {width}));
  };
  return {repeated(0, before), repeated(size - 1, after)};
}

Tensor crop(const Tensor& x, int dim, const Dim& before, const Dim& after) {
  const Dim size = x.size(dim) - negative_part(before) - negative_part(after);
  if (size < 0)
    reject("widths of {} and {} take more than dimension {} of shape {} has", show(before), show(after), dim,
           show(x.shape()));
  return run_of(x, dim, negative_part(before), size);
}

Tensor pad_along(const Tensor& x, int dim, const Dim& before, const Dim& after, const PadOptions& options) {
  const Dim front = positive_part(before);
  const Dim back = positive_part(after);
  // As in PyTorch, a circle closes on what cropping has left, and the other modes see the whole tensor.
  const bool crops_first = options.mode == PadMode::constant || options.mode == PadMode::circular;
  const Tensor middle = crops_first ? crop(x, dim, before, after) : x;
  if (options.mode == PadMode::constant) {
    return surround(middle, dim, front, front + middle.size(dim) + back, full({}, options.value, {x.dtype()}));
  }
  const auto [first, last] = margins(middle, dim, front, back, options.mode);
  const Tensor whole = cat({first, middle, last}, dim);
  if (!crops_first && x.size(dim) + before + after < 1)
    reject("widths of {} and {} leave nothing of dimension {} of shape {}", show(before), show(after), dim,
           show(x.shape()));
  return crops_first ? whole : copy_of(crop(whole, dim, before, after));
}

}  // namespace

Tensor pad(const Tensor& x, const Shape& widths, const PadOptions& options) {
  BRAZE_OPERATOR(pad, x, widths, options);
  if (widths.size() % 2 != 0 || std::ssize(widths) > 2 * x.dim()) {
    reject("the widths {} must be pairs, and at most one for each dimension of shape {}", show(widths),
           show(x.shape()));
  }
  if (options.mode != PadMode::constant) {
    constexpr std::string_view complaint = "a value needs the mode `constant`";
    const std::optional<ir::Scalar> number = known_number(options.value);
    if (number && number->real() != 0) reject("{}", complaint);
    if (!number) check(options.value == 0, std::string(complaint));
  }
  std::optional<Tensor> padded;
  for (int64_t i = 0; i < std::ssize(widths); i += 2) {
    if (known_equal(widths[i], 0) && known_equal(widths[i + 1], 0)) continue;
    padded = pad_along(padded.value_or(x), static_cast<int>(x.dim() - 1 - i / 2), widths[i], widths[i + 1], options);
  }
  return padded ? *padded : copy_of(x);
}

}  // namespace braze
