#include "fusion/matmul/narrow_factors.hpp"

#include <algorithm>
#include <bitset>

namespace braze::fusion {
namespace {

using ir::Expr;
using ir::Op;
using Codes = ir::Tile::Codes;

/// A factor that is a byte times a scale, or four bits of one, less 8, times a scale.
struct ScaledByte {
  ir::Statement byte, scale;  // loads
  Expr shift = 0;             // of those bits
};

std::optional<ScaledByte> match_scaled_byte(const ir::Block& factor) {
  using Kind = ir::Statement::Kind;
  using Found = const ir::Statement*;  // null from the first step that does not match
  auto operand_of = [&](Found found, Op op, size_t position = 0) -> Found {
    if (found == nullptr || found->kind != Kind::apply || found->op != op) return nullptr;
    return &*std::ranges::find(factor, found->operands[position], &ir::Statement::result);
  };
  auto beside_constant = [&](Found found, Op op, int64_t value) -> Found {
    const Found other = operand_of(found, op, 1);
    const bool matches =
        other != nullptr && other->kind == Kind::constant && other->value == ir::Scalar::from_integer(value, i32);
    return matches ? operand_of(found, op) : nullptr;
  };
  auto is_load = [](Found found, std::initializer_list<DType> dtypes) {
    return found != nullptr && found->kind == Kind::load && found->predicate == ir::no_value &&
           !found->offset.contains(ir::AtomKind::loaded) && std::ranges::count(dtypes, found->dtype) > 0;
  };

  const Found product = &factor.back();
  Found scale = operand_of(product, Op::mul, 1);
  if (const Found narrow = operand_of(scale, Op::cast)) scale = narrow;
  if (product->dtype != f32 || !is_load(scale, {f32, f16, bf16})) return std::nullopt;
  const Found code = operand_of(operand_of(product, Op::mul), Op::cast);
  if (is_load(code, {i8})) return ScaledByte{*code, *scale};
  const Found shifted = beside_constant(beside_constant(code, Op::sub, Codes::nibble_zero), Op::bit_and, 15);
  const Found byte = operand_of(operand_of(shifted, Op::shift_right), Op::cast);
  const Found shift = operand_of(shifted, Op::shift_right, 1);
  if (!is_load(byte, {u8}) || shift->kind != Kind::index) return std::nullopt;
  return ScaledByte{*byte, *scale, shift->offset};
}

/// Whether the points of these axes are the elements of a group, in the places that a tile expects.
bool are_one_group(const Axes& axes, const ScaledByte& left, const ScaledByte& right, int pitch) {
  if (ir::product(extents_of(axes)) != Codes::group) return false;
  auto strides = [&](const Expr& offset) {
    std::vector<Expr> all;
    for (const ir::Axis& axis : axes) all.push_back(ir::stride_along(offset, axis.id).value_or(axis.variable()));
    return all;
  };
  const std::vector<Expr> in_left = strides(left.byte.offset), in_right = strides(right.byte.offset);
  const std::vector<Expr> in_shift = strides(right.shift);
  const int bytes = Codes::words(right.byte.dtype) * 4;
  std::bitset<Codes::group> seen;
  for (int point = 0; point < Codes::group; ++point) {
    const ir::Index index = ir::unflatten(point, extents_of(axes));
    const Expr position = ir::offset_of(index, in_left);
    const int64_t k = position.constant();
    if (!position.is_constant() || k < 0 || k >= Codes::group ||
        ir::offset_of(index, in_right) != k % bytes / 4 * pitch + k % 4 ||
        ir::offset_of(index, in_shift) != k / bytes * 4)
      return false;
    seen.set(k);
  }
  return seen.all();
}

bool take_as_given(Contraction& contraction, const Cores& cores) {
  std::optional<ScaledByte> left = match_scaled_byte(contraction.rows.factor);
  std::optional<ScaledByte> right = match_scaled_byte(contraction.columns.factor);
  if (!left || !right || left->byte.dtype != i8 || left->scale.dtype != f32 || contraction.columns.axes.size() != 1)
    return false;
  Axes groups;
  Axes within;
  for (const ir::Axis& axis : contraction.depth) {
    auto moves = [&](const ScaledByte& each) { return each.scale.offset.contains(ir::AtomKind::axis, axis.id); };
    (moves(*left) || moves(*right) ? groups : within).push_back(axis);
  }
  if (!are_one_group(within, *left, *right, static_cast<int>(cores.panel_bytes()))) return false;
  for (const ir::Axis& axis : within) {
    for (Expr* offset : {&left->byte.offset, &right->byte.offset, &right->shift})
      *offset = ir::substitute_axis(*offset, axis.id, 0);
  }

  const Contraction::Side rows{contraction.rows.axes, {left->byte}, {left->scale}};
  const Contraction::Side columns{contraction.columns.axes, {right->byte}, {right->scale}};
  auto lies_in_panels = [&](const ir::Block& load, int stride) {
    const std::optional<ir::Tile::Factor> stored = as_stored(load, columns.axes, groups);
    return stored && stride_in_runs(stored->across, columns.axes[0], cores.panel_bytes() / 4) == Expr(stride);
  };
  if (right->shift != 0 || !as_stored(rows.factor, rows.axes, groups) || !as_stored(rows.scale, rows.axes, groups) ||
      !lies_in_panels(columns.factor, 4) || !lies_in_panels(columns.scale, 1))
    return false;
  std::tie(contraction.rows, contraction.columns, contraction.depth) = std::tie(rows, columns, groups);
  return true;
}

}  // namespace

void take_pairs(Contraction& contraction) {
  auto is_widened = [](const ir::Block& factor) {
    return factor.size() > 1 && factor.back().op == ir::Op::cast && factor.back().dtype == f32 &&
           factor.end()[-2].dtype == bf16;
  };
  if (contraction.depth.empty() || !is_widened(contraction.rows.factor) || !is_widened(contraction.columns.factor))
    return;
  const ir::Axis pair = contraction.depth.back();
  auto lies_in_pairs = [&](const Contraction::Side& side) {
    const auto stored = as_stored(without_widening(side.factor), side.axes, contraction.depth);
    return stored && side.axes.size() == 1 && ir::stride_along(stored->deep, pair.id) == Expr(1) &&
           stride_in_runs(stored->across, side.axes.front(), ir::Tile::matrix_side) == Expr(2);
  };
  if (pair.extent != 2 || contraction.depth.size() < 2) return;
  if (!lies_in_pairs(contraction.columns)) {
    if (!lies_in_pairs(contraction.rows)) return;
    std::swap(contraction.rows, contraction.columns);
  }
  contraction.rows.factor.pop_back();
  contraction.columns.factor.pop_back();
  contraction.depth.pop_back();
  contraction.pair = pair;
}

bool are_stored_in_bf16(const Contraction& contraction) {
  auto is_stored = [](const ir::Block& factor) {
    const ir::Block narrow = without_widening(factor);
    return narrow.size() == 1 && narrow[0].kind == ir::Statement::Kind::load && narrow[0].dtype == bf16;
  };
  return !contraction.depth.empty() && is_stored(contraction.rows.factor) && is_stored(contraction.columns.factor);
}

void take_codes(Contraction& contraction, const Cores& cores) {
  if (!cores.byte_products || take_as_given(contraction, cores)) return;
  Contraction swapped = contraction;
  std::swap(swapped.rows, swapped.columns);
  if (take_as_given(swapped, cores)) contraction = std::move(swapped);
}

}  // namespace braze::fusion
