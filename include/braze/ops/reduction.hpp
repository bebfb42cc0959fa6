// Reductions. As in PyTorch, an empty list of dimensions means all of them, except to `any` and `all`.
#pragma once
#include <optional>

#include "braze/tensor.hpp"

#pragma GCC visibility push(default)
namespace braze {

struct ReduceOptions {
  bool keepdim = false;
};

struct SumOptions {
  bool keepdim = false;
  std::optional<DType> dtype{};  ///< the input is converted to it first
};

struct VarOptions {
  double correction = 1;  ///< taken off the count before dividing by it
  bool keepdim = false;
};

/// Integers and booleans give `i64`.
Tensor sum(const Tensor& x, const Dims& dims = all_dims, const SumOptions& options = {});
Tensor prod(const Tensor& x, const Dims& dims = all_dims, const SumOptions& options = {});
Tensor mean(const Tensor& x, const Dims& dims = all_dims, const SumOptions& options = {});
Tensor var(const Tensor& x, const Dims& dims = all_dims, const VarOptions& options = {});

/// NaN wins. A dimension of size 0 is an error.
Tensor amax(const Tensor& x, const Dims& dims = all_dims, const ReduceOptions& options = {});
Tensor amin(const Tensor& x, const Dims& dims = all_dims, const ReduceOptions& options = {});
/// The first position of the extreme, or of a NaN, along one dimension or in the flattened tensor.
Tensor argmax(const Tensor& x, const Dims& dim = all_dims, const ReduceOptions& options = {});
Tensor argmin(const Tensor& x, const Dims& dim = all_dims, const ReduceOptions& options = {});

Tensor any(const Tensor& x, const Dims& dims = all_dims, const ReduceOptions& options = {});
Tensor all(const Tensor& x, const Dims& dims = all_dims, const ReduceOptions& options = {});

}  // namespace braze
#pragma GCC visibility pop
