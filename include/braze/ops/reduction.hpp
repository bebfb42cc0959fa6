// Reductions. As in PyTorch, an empty list of dimensions means all of them, except to `any` and `all`.
#pragma once
#include "braze/tree.hpp"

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

struct ValuesAndIndices {
  Tensor values, indices;
  BRAZE_FIELDS(values, indices)
};

/// Integers and booleans give `i64`.
Tensor sum(const Tensor& x, const Dims& dims = all_dims, const SumOptions& options = {});
Tensor nansum(const Tensor& x, const Dims& dims = all_dims, const SumOptions& options = {});
/// Unlike PyTorch, it takes several dimensions.
Tensor prod(const Tensor& x, const Dims& dims = all_dims, const SumOptions& options = {});

Tensor count_nonzero(const Tensor& x, const Dims& dims = all_dims);
Tensor logsumexp(const Tensor& x, const Dims& dims, const ReduceOptions& options = {});
/// The vector norm, of any order `p` from -infinity to infinity.
Tensor norm(const Tensor& x, double p = 2, const Dims& dims = all_dims, const SumOptions& options = {});

Tensor mean(const Tensor& x, const Dims& dims = all_dims, const SumOptions& options = {});
Tensor nanmean(const Tensor& x, const Dims& dims = all_dims, const SumOptions& options = {});
Tensor var(const Tensor& x, const Dims& dims = all_dims, const VarOptions& options = {});
Tensor std(const Tensor& x, const Dims& dims = all_dims, const VarOptions& options = {});
std::pair<Tensor, Tensor> var_mean(const Tensor& x, const Dims& dims = all_dims, const VarOptions& options = {});
std::pair<Tensor, Tensor> std_mean(const Tensor& x, const Dims& dims = all_dims, const VarOptions& options = {});

/// NaN wins. A dimension of size 0 is an error.
Tensor amax(const Tensor& x, const Dims& dims = all_dims, const ReduceOptions& options = {});
Tensor amin(const Tensor& x, const Dims& dims = all_dims, const ReduceOptions& options = {});
/// The first position of the extreme, or of a NaN, along one dimension or in the flattened tensor.
Tensor argmax(const Tensor& x, const Dims& dim = all_dims, const ReduceOptions& options = {});
Tensor argmin(const Tensor& x, const Dims& dim = all_dims, const ReduceOptions& options = {});

/// Unlike PyTorch, these take a dimension and never a second operand. For that, use `maximum` and `minimum`.
Tensor max(const Tensor& x);
Tensor min(const Tensor& x);
ValuesAndIndices max(const Tensor& x, Dims::One dim, const ReduceOptions& options = {});
ValuesAndIndices min(const Tensor& x, Dims::One dim, const ReduceOptions& options = {});

Tensor any(const Tensor& x, const Dims& dims = all_dims, const ReduceOptions& options = {});
Tensor all(const Tensor& x, const Dims& dims = all_dims, const ReduceOptions& options = {});

}  // namespace braze
#pragma GCC visibility pop
