// Shapes, and the index arithmetic between them.
#pragma once
#include <span>
#include <vector>

#include "ir/expr/expr.hpp"

namespace braze::ir {

using Shape = std::vector<Expr>;
/// A coordinate for each dimension of a shape.
using Index = std::vector<Expr>;

Expr product(std::span<const Expr> sizes);
std::vector<Expr> contiguous_strides(const Shape& shape);
Expr offset_of(const Index& index, std::span<const Expr> strides);
/// The row-major position of an index, and back.
Expr flatten(const Index& index, const Shape& shape);
Index unflatten(const Expr& position, std::span<const Expr> shape);
/// The index in `from` of the element that a reshape shows at `index` of `to`.
Index index_before_reshape(const Index& index, const Shape& to, const Shape& from);

std::vector<int64_t> evaluate(const Shape& shape, std::span<const int64_t> symbols);
std::string to_string(const Shape& shape, std::span<const std::string> names = {});

}  // namespace braze::ir
