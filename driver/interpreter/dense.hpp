// The interpreter's tensor: all elements in row-major order.
#pragma once
#include <numeric>

#include "ir/graph/graph.hpp"
#include "support/diagnostics.hpp"

namespace braze::driver::interpreter {

using ir::Scalar;
using Sizes = std::vector<int64_t>;

inline int64_t count_of(const Sizes& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, ir::checked_multiply);
}

inline int64_t offset_of(const Sizes& index, const Sizes& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
}

/// Visits the indices in row-major order.
template <class Visit>
void for_each_index(const Sizes& shape, const Visit& visit) {
  Sizes index(shape.size());
  for (int64_t remaining = count_of(shape); remaining > 0; --remaining) {
    visit(index);
    for (size_t d = shape.size(); d-- > 0; index[d] = 0) {
      if (++index[d] < shape[d]) break;
    }
  }
}

struct Dense {
  Sizes shape;
  std::vector<Scalar> elements;

  size_t position(const Sizes& index) const {
    int64_t flat = 0;
    for (size_t d = 0; d < shape.size(); ++d) {
      support::ensure(index[d] >= 0 && index[d] < shape[d], "a primitive reaches outside its operand");
      flat = flat * shape[d] + index[d];
    }
    return flat;
  }
  Scalar& operator[](const Sizes& index) { return elements[position(index)]; }
  const Scalar& operator[](const Sizes& index) const { return elements[position(index)]; }
};

template <class Element>
Dense tabulate(const Sizes& shape, const Element& element) {
  Dense made{shape, {}};
  made.elements.reserve(count_of(shape));
  for_each_index(shape, [&](const Sizes& index) { made.elements.push_back(element(index)); });
  return made;
}

/// A primitive that is no parameter, routine, effect or control, by its plain definition. `values` has those of its
/// operands.
Dense compute(const ir::Node& node, std::span<const Dense> values, std::span<const int64_t> symbols);
Dense take_view(const ir::Node& node, const Dense& source, std::span<const int64_t> symbols);

}  // namespace braze::driver::interpreter
