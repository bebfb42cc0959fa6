// `x[i]` is written over the public views, so a checked call sees only those.
#include <algorithm>
#include <utility>

#include "braze/ops/view.hpp"

namespace braze {
namespace {

template <class Kind>
int64_t count_of(std::initializer_list<Subscript> subscripts) {
  return std::ranges::count_if(subscripts,
                               [](const Subscript& each) { return std::holds_alternative<Kind>(each.kind); });
}

}  // namespace

Tensor Tensor::operator[](std::initializer_list<Subscript> subscripts) const {
  const int64_t used = count_of<Dim>(subscripts) + count_of<Slice>(subscripts), skipped = dim() - used;
  if (skipped < 0)
    detail::fail("operator[]: " + std::to_string(used) + " indices are too many for " + std::to_string(dim()) +
                 " dimensions");
  if (count_of<Ellipsis>(subscripts) > 1) detail::fail("operator[]: there can be only one ellipsis");
  Tensor result = used + count_of<NewAxis>(subscripts) == 0 ? alias(*this) : *this;
  int64_t at = 0;
  for (const auto& [kind] : subscripts) {
    if (const Dim* position = std::get_if<Dim>(&kind)) {
      result = select(result, at, *position);
    } else if (const Slice* range = std::get_if<Slice>(&kind)) {
      result = slice(result, at++, range->start, range->end, range->step);
    } else if (std::holds_alternative<NewAxis>(kind)) {
      result = unsqueeze(result, at++);
    } else {
      at += skipped;
    }
  }
  return result;
}

Tensor Tensor::operator[](const Subscript& subscript) const { return (*this)[{subscript}]; }

Subscripted Tensor::operator[](std::initializer_list<Subscript> subscripts) {
  return Subscripted(std::as_const(*this)[subscripts]);
}

Subscripted Tensor::operator[](const Subscript& subscript) { return (*this)[{subscript}]; }

}  // namespace braze
