#include "ir/expr/shape.hpp"

#include "support/diagnostics.hpp"

namespace braze::ir {
namespace {

Shape without_ones(Shape shape) {
  std::erase(shape, Expr(1));
  return shape;
}

/// The shortest leading runs of the two shapes that hold equally many elements, or else the whole of both.
std::pair<size_t, size_t> matching_runs(std::span<const Expr> a, std::span<const Expr> b) {
  for (size_t i = 1; i < a.size(); ++i) {
    for (size_t j = 1; j < b.size(); ++j) {
      if (product(a.first(i)) == product(b.first(j)) || product(a.subspan(i)) == product(b.subspan(j))) return {i, j};
    }
  }
  return {a.size(), b.size()};
}

}  // namespace

Expr product(std::span<const Expr> sizes) {
  Expr total = 1;
  for (const Expr& size : sizes) total *= size;
  return total;
}

std::vector<Expr> contiguous_strides(const Shape& shape) {
  std::vector<Expr> strides(shape.size(), 1);
  for (size_t d = shape.size(); d-- > 1;) strides[d - 1] = strides[d] * shape[d];
  return strides;
}

Expr offset_of(const Index& index, std::span<const Expr> strides) {
  Expr offset = 0;
  for (size_t d = 0; d < index.size(); ++d) offset += index[d] * strides[d];
  return recombine(offset);
}

Expr flatten(const Index& index, const Shape& shape) { return offset_of(index, contiguous_strides(shape)); }

Index unflatten(const Expr& position, std::span<const Expr> shape) {
  Index index(shape.size());
  Expr stride = 1;
  for (size_t d = shape.size(); d-- > 0;) {
    const Expr above = floordiv(position, stride);
    index[d] = d == 0 ? above : mod(above, shape[d]);
    stride *= shape[d];
  }
  return index;
}

// Works run by run, so that a dimension which the reshape leaves alone keeps its coordinate whatever the others are.
Index index_before_reshape(const Index& index, const Shape& to, const Shape& from) {
  Index coordinates;
  for (size_t d = 0; d < to.size(); ++d) {
    if (to[d] != 1) coordinates.push_back(index[d]);
  }
  const Shape to_sizes = without_ones(to);
  const Shape from_sizes = without_ones(from);

  Index found;
  for (size_t done = 0; found.size() < from_sizes.size();) {
    const auto from_rest = std::span(from_sizes).subspan(found.size());
    const auto [to_count, from_count] = matching_runs(std::span(to_sizes).subspan(done), from_rest);
    Expr position = 0;
    for (const size_t end = done + to_count; done < end; ++done)
      position = position * to_sizes[done] + coordinates[done];
    for (Expr& coordinate : unflatten(recombine(position), from_rest.first(from_count))) {
      found.push_back(std::move(coordinate));
    }
  }

  Index result;
  auto next = found.begin();
  for (const Expr& size : from) result.push_back(size == 1 ? Expr(0) : *next++);
  return result;
}

std::vector<int64_t> evaluate(const Shape& shape, std::span<const int64_t> symbols) {
  std::vector<int64_t> sizes;
  sizes.reserve(shape.size());
  for (const Expr& size : shape) sizes.push_back(evaluate(size, symbols));
  return sizes;
}

std::string to_string(const Shape& shape, std::span<const std::string> names) {
  return fmt::format("[{}]", support::join(shape, [&](const Expr& size) { return to_string(size, names); }));
}

}  // namespace braze::ir
