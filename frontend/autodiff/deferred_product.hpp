// A weight that a loop reads gets a product in each step, and their sum. For few rows, that sum's traffic costs more
// than the products. So the steps keep their factors, and one product after the loop sums over all of them.
#pragma once
#include "frontend/tracing/regions.hpp"

namespace braze::frontend {

class DeferredProduct {
 public:
  /// If the gradient is such a product, and its factors are smaller than it: adds those to the step's rows.
  static std::optional<DeferredProduct> take(const Tensor& gradient, Tensors& rows);
  /// The sum of the gradients, from the stacked rows.
  Tensor sum(const Tensors& stacks) const;

 private:
  size_t first_row_ = 0;
  int summed_ = 0;
  DType dtype_ = f32;
  std::vector<ir::Node> steps_;  // views and casts, from the gradient back to the product
};

}  // namespace braze::frontend
