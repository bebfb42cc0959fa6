// Resampling. The input is [batch, channels, ...].
#pragma once
#include "braze/tensor.hpp"

#pragma GCC visibility push(default)
namespace braze {

/// `linear` serves any number of dimensions, and the two after it are PyTorch's names for two and three.
enum class Interpolation : uint8_t { nearest, nearest_exact, linear, bilinear, trilinear, bicubic, area };

/// One number for all dimensions, or one for each.
struct ScaleFactors {
  ScaleFactors(double factor) : listed{factor} {}
  ScaleFactors(std::initializer_list<double> factors = {}) : listed(factors) {}
  ScaleFactors(std::vector<double> factors) : listed(std::move(factors)) {}

  std::vector<double> listed;
};

struct InterpolateOptions {
  Extents size{};  ///< give this or `scale_factor`
  ScaleFactors scale_factor{};
  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;
  bool antialias = false;  ///< for the linear and cubic modes
};
/// Unlike PyTorch, it has no `recompute_scale_factor`, only the nearest modes take integers, and those
/// follow the scale factor even where it leaves a size as it is or doubles it. With `antialias`, a width of 1 still
/// gets rows of its own.
Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

enum class GridPadding : uint8_t { zeros, border, reflection };
struct GridSampleOptions {
  Interpolation mode = Interpolation::bilinear;  ///< or `nearest`, or `bicubic`
  GridPadding padding_mode = GridPadding::zeros;
  bool align_corners = false;
};
/// Samples images or volumes at the points of `grid`, whose last dimension is x, y and z, each from -1 to 1.
Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options = {});

}  // namespace braze
#pragma GCC visibility pop
