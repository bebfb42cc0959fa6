// Products of matrices. The operands have one dtype, and `f16` and `bf16` are summed in `f32`.
#pragma once
#include "braze/tensor.hpp"

#pragma GCC visibility push(default)
namespace braze {

Tensor matmul(const Tensor& a, const Tensor& b);
Tensor mm(const Tensor& a, const Tensor& b);
Tensor bmm(const Tensor& a, const Tensor& b);
Tensor mv(const Tensor& matrix, const Tensor& vector);
Tensor dot(const Tensor& a, const Tensor& b);
Tensor outer(const Tensor& a, const Tensor& b);
/// `x` times the transpose of `weight`, plus `bias`.
Tensor linear(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias = std::nullopt);

struct AddmmOptions {
  std::optional<Tensor> beta{};   ///< multiplies `x`; 0 ignores even its NaNs
  std::optional<Tensor> alpha{};  ///< multiplies the product
};
Tensor addmm(const Tensor& x, const Tensor& a, const Tensor& b, const AddmmOptions& options = {});
Tensor baddbmm(const Tensor& x, const Tensor& a, const Tensor& b, const AddmmOptions& options = {});

/// Sums over the last `dims` dimensions of `a` and the first of `b`, or over those that are listed.
Tensor tensordot(const Tensor& a, const Tensor& b, int64_t dims = 2);
Tensor tensordot(const Tensor& a, const Tensor& b, const Dims& dims_a, const Dims& dims_b);
/// Unlike PyTorch, it always multiplies from left to right, a product keeps the dtype of its operands, and they
/// cannot be boolean.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);

Tensor trace(const Tensor& matrix);
/// The distances between each row of `a` and each of `b`. Unlike PyTorch, it always takes differences, which cancel
/// less than a matrix product.
Tensor cdist(const Tensor& a, const Tensor& b, double p = 2);
/// The distances between the rows of `x`, each pair once.
Tensor pdist(const Tensor& x, double p = 2);

}  // namespace braze
#pragma GCC visibility pop
