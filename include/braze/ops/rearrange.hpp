// Rearranging. These make copies with their elements in other places.
#pragma once
#include "braze/tensor.hpp"

#pragma GCC visibility push(default)
namespace braze {

Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);
Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0);
Tensor flip(const Tensor& x, const Dims& dims);
/// With no dimensions, it rolls the flattened tensor.
Tensor roll(const Tensor& x, const Shape& shifts, const Dims& dims = {});
Tensor roll(const Tensor& x, std::convertible_to<Dim> auto shift, const Dims& dims = {}) {
  return roll(x, Shape{shift}, dims);
}

/// `repeat` needs a count for every dimension, and `tile` takes the first ones for 1. More add dimensions in front.
Tensor repeat(const Tensor& x, const Shape& counts);
Tensor tile(const Tensor& x, const Shape& counts);

struct RepeatInterleaveOptions {
  std::optional<Dim> output_size{};  ///< needed while tracing, unless `repeats` is a constant
};
/// Each slice along `dim`, or each element, `repeats` times: one number, or one for each.
Tensor repeat_interleave(const Tensor& x, const Tensor& repeats, std::optional<int64_t> dim = std::nullopt,
                         const RepeatInterleaveOptions& options = {});

enum class PadMode : uint8_t { constant, reflect, replicate, circular };
struct PadOptions {
  PadMode mode = PadMode::constant;
  Tensor value = 0;
};
/// `widths` are those before and after the last dimension, then the one before it, and so on. Negative ones crop.
/// Unlike PyTorch, every mode takes any number of dimensions and any dtype.
Tensor pad(const Tensor& x, const Shape& widths, const PadOptions& options = {});

Tensor tril(const Tensor& x, const Dim& diagonal = 0);
Tensor triu(const Tensor& x, const Dim& diagonal = 0);
/// A matrix with this diagonal, or the diagonal of this matrix.
Tensor diag(const Tensor& x, int64_t diagonal = 0);
Tensor diag_embed(const Tensor& x, int64_t offset = 0, int64_t dim1 = -2, int64_t dim2 = -1);

/// `x` with `source` in the place of that view.
Tensor slice_scatter(const Tensor& x, const Tensor& source, int64_t dim = 0,
                     const std::optional<Dim>& start = std::nullopt, const std::optional<Dim>& end = std::nullopt,
                     int64_t step = 1);
Tensor select_scatter(const Tensor& x, const Tensor& source, int64_t dim, const Dim& index);

Tensor pixel_shuffle(const Tensor& x, int64_t factor);
Tensor pixel_unshuffle(const Tensor& x, int64_t factor);

}  // namespace braze
#pragma GCC visibility pop
