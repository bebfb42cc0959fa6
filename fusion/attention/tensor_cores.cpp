#include "fusion/attention/tensor_cores.hpp"

#include <algorithm>

namespace braze::fusion {
namespace {

using ir::Fragments;

constexpr int64_t narrowest_head = 8, widest_head = 256;
// Of 255. The others hold addresses and the softmax.
constexpr int64_t most_registers_for_tiles = 144;

}  // namespace

std::optional<int64_t> width_on_tensor_cores(const LoopNests& kernel, const Attention& attention, const Nest& sum) {
  if (!kernel.target.has_tensor_cores) return std::nullopt;
  auto definition_of = [&](ir::Value value) { return std::ranges::find(sum.body, value, &ir::Statement::result); };
  auto narrow_dtype = [&](ir::Value factor) {
    const auto cast = definition_of(factor);
    return cast->op == ir::Op::cast && cast->dtype == f32 ? definition_of(cast->operands[0])->dtype : f32;
  };
  auto head_along = [&](const std::vector<ir::Axis>& axes, int id) {
    const ir::Expr extent = std::ranges::find(axes, id, &ir::Axis::id)->extent;
    return extent.is_constant() ? extent.constant() : 0;
  };

  const DType half = narrow_dtype(attention.weighted);
  std::vector heads{head_along(kernel.grid, attention.feature_axis)};
  int64_t registers = Fragments::registers(heads.front());
  for (const auto& [product, depth_axis] : attention.scores) {
    if (std::ranges::count(definition_of(product)->operands, half, narrow_dtype) != 2) return std::nullopt;
    heads.push_back(head_along(sum.loops, depth_axis));
    registers += Fragments::registers(heads.back()) / 2;
  }
  if (!ir::is_half(half) || std::ranges::min(heads) < narrowest_head || std::ranges::max(heads) > widest_head)
    return std::nullopt;

  int64_t column_bytes = attention.may_mask ? Fragments::rows * itemsize(half) : 0;
  for (const int64_t head : heads) column_bytes += pitch_for_tensor_cores(head) * itemsize(half);
  const int64_t tiles = std::max<int64_t>(std::ssize(attention.scores), 1);
  int64_t width = kernel.target.gpu.key_block;
  while (width > Fragments::side && (width * column_bytes > ir::shared_bytes ||
                                     registers + tiles * Fragments::registers(width) > most_registers_for_tiles))
    width /= 2;
  return width * column_bytes <= ir::shared_bytes ? std::optional(width) : std::nullopt;
}

}  // namespace braze::fusion
