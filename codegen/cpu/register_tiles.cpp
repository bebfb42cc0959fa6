// A strip of the first factor's rows stays in the L1 cache while the second factor streams past it, a tile at a time.
#include "codegen/cpu/register_tiles.hpp"

#include <set>

#include "codegen/cpu/arithmetic.hpp"
#include "ir/expr/bounds.hpp"

namespace braze::codegen::cpu {
namespace {

using ir::Expr;

// Rows that are left over go in pairs if their number is unknown, which is why the result has a spare one.
constexpr int fewest_rows = 2;

/// All that `extent % length` can be, if that is known. The extent of a block is the lesser of two.
std::optional<std::set<int64_t>> find_remainders(const Expr& extent, int64_t length) {
  if (const Expr remainder = ir::mod(extent, length); remainder.is_constant()) return std::set{remainder.constant()};
  if (extent.constant() != 0 || extent.terms().size() != 1) return std::nullopt;
  const auto& [coefficient, factors] = extent.terms().front();
  if (factors.size() != 1 || factors[0]->kind != ir::AtomKind::min) return std::nullopt;
  auto of_left = find_remainders(factors[0]->left * coefficient, length);
  auto of_right = find_remainders(factors[0]->right * coefficient, length);
  if (!of_left || !of_right) return std::nullopt;
  of_left->merge(*of_right);
  return of_left;
}

/// Consecutive rows or columns.
struct Piece {
  Expr first;
  int length;
  bool may_overrun = false;
};

class Matmul {
 public:
  Matmul(Frame& frame, const ir::Statement& multiply, LLVMValueRef function)
      : frame_(frame),
        builder_(frame.builder),
        multiply_(multiply),
        tile_(*multiply.tile),
        function_(function),
        zero_(builder_.constant(ir::Scalar().to(multiply.dtype))) {}

  void emit() {
    in_pieces(tile_.row, tile_.height, fewest_rows, [&](const Piece& rows) {
      in_pieces(tile_.column, tile_.width, builder_.width(), [&](const Piece& columns) { emit_tile(rows, columns); });
    });
  }

 private:
  /// Pieces of `length`, and then the rest: as one piece if its length is known, or else in pieces of `shortest`.
  void in_pieces(const ir::Axis& axis, int length, int shortest, const std::function<void(const Piece&)>& body) {
    auto repeat = [&](const Expr& begin, const Expr& end, int step, bool may_overrun) {
      builder_.loop(frame_.first_lane(begin), frame_.first_lane(end), 1, [&](const Lanes& counter) {
        frame_.axes[axis.id] = counter;
        body({Expr::axis(axis.id, ir::ceildiv(axis.extent, step)) * step, step, may_overrun});
      });
    };
    const Expr whole = ir::floordiv(axis.extent, length);
    if (!ir::provably_at_most(axis.extent, length - 1)) repeat(0, whole, length, false);
    const std::optional<std::set<int64_t>> remainders = find_remainders(axis.extent, length);
    if (!remainders) return repeat(whole * (length / shortest), ir::ceildiv(axis.extent, shortest), shortest, true);
    for (const int64_t remainder : *remainders) {
      if (remainder == 0) continue;
      const Lanes is_left = equal(frame_.first_lane(ir::mod(axis.extent, length)), builder_.index(remainder));
      builder_.when(is_left, [&] { body({whole * length, static_cast<int>(remainder)}); });
    }
  }

  LLVMValueRef address(int buffer, const Lanes& offset) const {
    return builder_.address(LLVMGetParam(function_, buffer), zero_.dtype, offset.part(0));
  }

  /// One step further from `start`. Two additions, so that the first can stay out of the loops.
  LLVMValueRef advanced(LLVMValueRef start, const Expr& deep) const {
    return builder_.address(start, zero_.dtype, frame_.first_lane(deep).part(0));
  }

  Lanes as_lanes(LLVMValueRef value) const { return {&builder_, zero_.dtype, {value}}; }

  void through_depth(std::span<const ir::Axis> axes, const std::function<void()>& body) {
    if (axes.empty()) return body();
    builder_.loop(builder_.index(0), frame_.first_lane(axes.front().extent), 1, [&](const Lanes& counter) {
      frame_.axes[axes.front().id] = counter;
      through_depth(axes.subspan(1), body);
    });
  }

  /// Of the last vector. Idle lanes must not fault, and some processors take a hundred times longer over the
  /// subnormals that they might find.
  std::optional<Lanes> mask_of(const Piece& columns) const {
    const Expr count = columns.may_overrun ? ir::min(tile_.column.extent - columns.first, columns.length)
                                           : columns.length % builder_.width();
    if (count == 0) return std::nullopt;
    return builder_.iota(i32) < resize(frame_.first_lane(count), i32);
  }

  /// A row past the end repeats the last one, and goes to the spare row of the result.
  void emit_tile(const Piece& rows, const Piece& columns) {
    const DType dtype = zero_.dtype;
    const int width = builder_.width();
    const int vectors = (columns.length + width - 1) / width;
    auto at = [&](const Expr& offset, const ir::Axis& axis, const Expr& position) {
      return frame_.first_lane(ir::substitute_axis(offset, axis.id, position));
    };
    Operands lefts;
    Operands rights;
    std::vector<Variable> sums;
    for (int r = 0; r < rows.length; ++r) {
      const Expr row = rows.may_overrun ? ir::min(rows.first + r, tile_.row.extent - 1) : rows.first + r;
      lefts.push_back(address(tile_.left.buffer, at(tile_.left.across, tile_.row, row)));
      sums.emplace_back(widen(zero_, vectors));
    }
    for (int v = 0; v < vectors; ++v)
      rights.push_back(address(tile_.right.buffer, at(tile_.right.across, tile_.column, columns.first + v * width)));
    const std::optional<Lanes> mask = mask_of(columns);

    through_depth(tile_.depth, [&] {
      Lanes b{&builder_, dtype};
      for (int v = 0; v < vectors; ++v) {
        LLVMValueRef pointer = advanced(rights[v], tile_.right.deep);
        b.parts.push_back(mask && v + 1 == vectors ? builder_.masked_load(pointer, dtype, mask->part(0))
                                                   : builder_.load(pointer, builder_.type(dtype, true)));
      }
      for (int r = 0; r < rows.length; ++r) {
        const Lanes a = as_lanes(builder_.load(advanced(lefts[r], tile_.left.deep), builder_.type(dtype)));
        sums[r].set(is_floating_point(dtype) ? fma(a, b, sums[r].get()) : a * b + sums[r].get());
      }
    });

    const Lanes is_first = frame_.first_lane(multiply_.offset) < 1;
    for (int r = 0; r < rows.length; ++r) {
      const Lanes start = at(tile_.result, tile_.row, rows.first + r) + frame_.first_lane(columns.first);
      for (int v = 0; v < vectors; ++v) {
        LLVMValueRef pointer = address(multiply_.buffer, start + v * width);
        const Lanes before = as_lanes(builder_.load(pointer, builder_.type(dtype, true)));
        builder_.store(pointer, (select(is_first, zero_, before) + sums[r].get().only(v)).part(0));
      }
    }
  }

  Frame& frame_;
  Builder& builder_;
  const ir::Statement& multiply_;
  const ir::Tile& tile_;
  LLVMValueRef function_;
  Lanes zero_;
};

}  // namespace

void emit_matmul(Frame& frame, const ir::Statement& multiply, LLVMValueRef function) {
  Matmul(frame, multiply, function).emit();
}

}  // namespace braze::codegen::cpu
