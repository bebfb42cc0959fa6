#include "braze/ops.hpp"
#include "frontend/ops/common/views.hpp"

namespace braze {

using namespace frontend;

namespace {

/// Each piece is a handle of a few hundred bytes, so more than this could only run out of memory.
size_t count_of_pieces(const Dim& count) {
  constexpr int64_t most = int64_t{1} << 28;
  if (show(count) > most) reject("{} pieces are too many", show(count));
  return static_cast<size_t>(count);
}

}  // namespace

std::vector<Tensor> split_with_sizes(const Tensor& x, const Shape& sizes, int64_t dim) {
  BRAZE_DIRECT_OPERATOR(split_with_sizes, x, sizes, dim);
  require_rank(x, "tensor", 1);
  const int axis = wrap_dim(dim, x.dim());
  std::vector<Tensor> pieces;
  Dim start = 0;
  auto refuse = [&] {
    reject("the sizes {} do not make up dimension {} of shape {}", show(sizes), axis, show(x.shape()));
  };
  for (const Dim& size : sizes) {
    if (size < 0 || size > x.size(axis) - start) refuse();
    pieces.push_back(run_of(x, axis, std::exchange(start, start + size), size));
  }
  if (start != x.size(axis)) refuse();
  return pieces;
}

std::vector<Tensor> split(const Tensor& x, std::initializer_list<Dim> sizes, int64_t dim) {
  return split(x, Shape(sizes), dim);
}

std::vector<Tensor> split(const Tensor& x, const Shape& sizes, int64_t dim) {
  BRAZE_DIRECT_OPERATOR(split, x, sizes, dim);
  return split_with_sizes(x, sizes, dim);
}

std::vector<Tensor> split(const Tensor& x, const Dim& size, int64_t dim) {
  BRAZE_DIRECT_OPERATOR(split, x, size, dim);
  require_rank(x, "tensor", 1);
  const Dim whole = x.size(wrap_dim(dim, x.dim()));
  if (size < 0 || (size == 0 && whole != 0))
    reject("pieces of size {} cannot make up a size of {}", show(size), show(whole));
  std::vector sizes(whole > size ? count_of_pieces((whole - 1) / size) : 0, size);
  sizes.push_back(whole - size * sizes.size());
  return split_with_sizes(x, sizes, dim);
}

std::vector<Tensor> chunk(const Tensor& x, const Dim& chunks, int64_t dim) {
  BRAZE_DIRECT_OPERATOR(chunk, x, chunks, dim);
  require_rank(x, "tensor", 1);
  if (chunks < 1) reject("needs at least one chunk, and got {}", show(chunks));
  const Dim size = x.size(wrap_dim(dim, x.dim()));
  // Even chunks get one expression for their sizes, so that they are known to match.
  if (size % chunks == 0) return split_with_sizes(x, std::vector(count_of_pieces(chunks), size / chunks), dim);
  return split(x, size / chunks + 1, dim);
}

std::vector<Tensor> unbind(const Tensor& x, int64_t dim) {
  BRAZE_DIRECT_OPERATOR(unbind, x, dim);
  require_rank(x, "tensor", 1);
  std::vector<Tensor> slices(count_of_pieces(x.size(wrap_dim(dim, x.dim()))));
  for (size_t i = 0; i < slices.size(); ++i) slices[i] = select(x, dim, i);
  return slices;
}

}  // namespace braze
