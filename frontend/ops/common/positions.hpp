// Gathers and scatters at positions that an operator has made or checked. One out of bounds reads 0, or is skipped.
#pragma once
#include "frontend/ops/common/views.hpp"

namespace braze::frontend {

Tensor gather_at(const Tensor& x, int dim, const Tensor& positions);
/// `values` is a number or broadcasts to the shape of `positions`. 16-bit floats combine in `f32`.
Tensor scatter_at(ir::Combine how, const Tensor& x, int dim, const Tensor& positions, const Tensor& values);

/// Whole slices along `dim`, whose place the dimensions of `positions` take.
Tensor take_slices(const Tensor& x, int dim, const Tensor& positions);
/// The reverse, where `values` broadcasts to what that would give.
Tensor put_slices(ir::Combine how, const Tensor& x, int dim, const Tensor& positions, const Tensor& values);

/// The extremes over `dims`, which are kept and in rising order. Of equal elements, the first gets the whole gradient.
Tensor first_extreme(ir::Combine how, const Tensor& x, const std::vector<int>& dims);
/// The place of that element, counted over those dimensions in row-major order.
Tensor place_of_first(const Tensor& extremes, const Tensor& x, const std::vector<int>& dims);

/// Checks positions that may count from the end, and returns them counted from the front, as `i64`.
Tensor wrap_positions(const Tensor& index, const Dim& size);
/// `i32` if that holds positions up to `count`, since twice as many fit in a vector; else `i64`.
DType position_type(const Dim& count);

}  // namespace braze::frontend
