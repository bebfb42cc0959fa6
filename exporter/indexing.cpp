#include <algorithm>

#include "exporter/primitives.hpp"
#include "ir/expr/bounds.hpp"

namespace braze::exporter {
namespace {

using ir::Expr;
using ir::Op;

ir::Shape with_size(ir::Shape shape, int dim, const Expr& size) {
  shape[dim] = size;
  return shape;
}

/// `positions` is a vector, which comes to lie along `dim`.
Wire spread_along(const Wire& positions, int dim, const ir::Shape& shape) {
  return expand(reshape(positions, with_size(ir::Shape(shape.size(), 1), dim, shape[dim])), shape);
}

Wire positions_of_slice(Builder& builder, const ir::Attributes& at, const Expr& length) {
  const Wire steps = builder.iota(length);
  const Wire distances = steps * builder.number(at.step);
  return distances + builder.number(at.start);
}

Wire gather_elements(const Wire& x, int dim, const Wire& index) {
  return node("GatherElements", {x, index}, {{"axis", dim}});
}

Wire scatter_elements(const Wire& base, int dim, const Wire& index, const Wire& source, const char* reduction) {
  return node("ScatterElements", {base, index, source}, {{"axis", dim}, {"reduction", reduction}});
}

Wire update(const Use& use) {
  const ir::Attributes& at = use.node.attributes;
  const Wire base = use.whole(0);
  const Wire piece = use.whole(1);
  const Expr& size = use.types[0].shape[at.dim];
  const Expr& length = use.types[1].shape[at.dim];
  if (at.step != 1) {
    const Wire index = spread_along(positions_of_slice(*base.builder, at, length), at.dim, use.types[1].shape);
    return scatter_elements(base, at.dim, index, piece, "none");
  }
  Wires pieces;
  if (at.start != 0) pieces.push_back(slice(base, at.dim, 0, at.start));
  pieces.push_back(piece);
  if (at.start + length != size) pieces.push_back(slice(base, at.dim, at.start + length, size));
  return concat(pieces, at.dim);
}

/// In ONNX an index out of bounds counts from the end, or fails. So such ones go to a spare place after the last.
class Indexing {
 public:
  explicit Indexing(const Use& use)
      : use_(use), dim_(use.node.attributes.dim), shape_(use.types[0].shape), index_shape_(use.types[1].shape) {
    const Wire given = cast(use.operands[1].wire, i64);
    const Wire is_not_negative = 0 <= given;
    spare_ = given.builder->number(shape_[dim_]);
    is_inside_ = is_not_negative & (given < spare_);
    index_ = given;
  }

  Wire gather() const {
    // Unless the operand may be empty, its first place serves, which saves a copy of it.
    const bool has_first = ir::provably_at_most(1, shape_[dim_]);
    const Wire base = has_first ? use_.whole(0) : with_spare(use_.whole(0));
    const Wire index = where(is_inside_, index_, has_first ? index_.like(0) : spare_);
    const ir::Shape& compact = use_.operands[1].shape;
    const bool takes_whole_rows = compact == with_size(ir::Shape(shape_.size(), 1), dim_, index_shape_[dim_]) &&
                                  shape_ == with_size(index_shape_, dim_, shape_[dim_]);
    const Wire found = takes_whole_rows ? take(base, dim_, reshape(index, {index_shape_[dim_]}))
                                        : gather_elements(base, dim_, whole(index));
    return where(is_inside_, found, found.like(0));
  }

  Wire scatter() const {
    const ir::Combine how = use_.node.attributes.combine;
    const DType dtype = use_.node.type.dtype;
    const DType wide = dtype == boolean ? i32 : held(dtype);
    const Wire base = with_spare(cast(use_.whole(0), wide));
    const Wire source = cast(use_.whole(2), wide);
    Wire index = whole(where(is_inside_, index_, spare_));
    if (how == ir::Combine::set && index_shape_[dim_] != 1) index = only_the_last(index);
    const std::string reduction(how == ir::Combine::set ? "none" : to_string(how));
    Wire result = scatter_elements(base, dim_, index, source, reduction.c_str());
    if (is_floating_point(dtype) && (how == ir::Combine::max || how == ir::Combine::min)) {
      const Wire marks = cast(is_nan(base), i32);
      const Wire has_nan = 0 < scatter_elements(marks, dim_, index, cast(is_nan(source), i32), "max");
      result = where(has_nan, result.like(std::numeric_limits<double>::quiet_NaN()), result);
    }
    result = slice(result, dim_, 0, shape_[dim_]);
    return is_floating_point(dtype) ? result : narrowed(result, dtype);
  }

 private:
  Wire whole(const Wire& index) const {
    return use_.operands[1].shape == index_shape_ ? index : expand(index, index_shape_);
  }

  Wire with_spare(const Wire& x) const { return concat({x, expand(x.like(0), with_size(shape_, dim_, 1))}, dim_); }

  /// ONNX does not say which of several equal indices wins.
  Wire only_the_last(const Wire& index) const {
    const Wire positions = spread_along(index.builder->iota(index_shape_[dim_]), dim_, index_shape_);
    const Wire none = expand(index.like(0), with_size(index_shape_, dim_, shape_[dim_] + 1));
    const Wire last = gather_elements(scatter_elements(none, dim_, index, positions, "max"), dim_, index);
    return where(equal(last, positions), index, spare_);
  }

  const Use& use_;
  int dim_;
  const ir::Shape &shape_, &index_shape_;
  Wire index_, is_inside_, spare_;
};

}  // namespace

Wire map_view(const Use& use) {
  const ir::Attributes& at = use.node.attributes;
  const ir::Shape& shape = use.node.type.shape;
  const Wire x = use.whole(0);
  Builder& builder = *x.builder;
  switch (use.node.op) {
    case Op::slice:
      // Backwards, ONNX's `Slice` has no bounds that are right for every length.
      if (at.step < 0) return take(x, at.dim, positions_of_slice(builder, at, shape[at.dim]));
      return slice(x, at.dim, at.start, at.start + shape[at.dim] * at.step, at.step);
    case Op::window: {
      const Wire starts = reshape(builder.iota(shape[at.dim]), {shape[at.dim], 1});
      return take(x, at.dim, starts + builder.iota(shape[at.dim + 1]));
    }
    case Op::diagonal: {
      const int last = use.node.type.rank() - 1;
      const Wire flat = reshape(x, with_size(shape, last, shape[last] * shape[last]));
      const Wire steps = builder.iota(shape[last]);
      return take(flat, last, steps * builder.number(shape[last] + 1));
    }
    default: return reshape(x, shape);
  }
}

Wire map_indexing(const Use& use) {
  if (use.node.op == Op::update) return update(use);
  return use.node.op == Op::gather ? Indexing(use).gather() : Indexing(use).scatter();
}

}  // namespace braze::exporter
