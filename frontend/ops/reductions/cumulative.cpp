#include "braze/ops.hpp"
#include "frontend/ops/common/views.hpp"

namespace braze {

using namespace frontend;
using ir::Combine;

namespace {

Tensor running(Combine how, const Tensor& x, int64_t dim, DType dtype) {
  reject_boolean(dtype);
  return cast(scan(how, cast(cast(x, dtype), combining_type(how, dtype)), wrap_dim(dim, x.dim())), dtype);
}

/// Of equal elements the latest counts, as in PyTorch.
ValuesAndIndices running_extreme(Combine how, const Tensor& x, int64_t dim) {
  const int axis = wrap_dim(dim, x.dim());
  const Tensor wide = to_compute_type(x);
  const Tensor values = scan(how, wide, axis);
  const Tensor positions = along(iota(with_a_dimension(x).size(axis)), axis, x.dim());
  return {cast(values, x.dtype()), scan(Combine::max, where((wide == values) | isnan(wide), positions, 0), axis)};
}

}  // namespace

Tensor cumsum(const Tensor& x, int64_t dim, const DTypeOptions& options) {
  BRAZE_OPERATOR(cumsum, x, dim, options);
  return running(Combine::add, x, dim, sum_type(x, options.dtype));
}

Tensor cumprod(const Tensor& x, int64_t dim, const DTypeOptions& options) {
  BRAZE_OPERATOR(cumprod, x, dim, options);
  return running(Combine::mul, x, dim, sum_type(x, options.dtype));
}

Tensor logcumsumexp(const Tensor& x, int64_t dim) {
  BRAZE_OPERATOR(logcumsumexp, x, dim);
  require_floating_point(x);
  // In f32 a long run would stop growing once its terms are small beside their sum.
  const Tensor sums = running(Combine::logaddexp, x, dim, f64);
  return cast(x.dim() == 0 ? sums : sums + 0, x.dtype());  // log(1) is never -0
}

ValuesAndIndices cummax(const Tensor& x, int64_t dim) {
  BRAZE_OPERATOR(cummax, x, dim);
  return running_extreme(Combine::max, x, dim);
}

ValuesAndIndices cummin(const Tensor& x, int64_t dim) {
  BRAZE_OPERATOR(cummin, x, dim);
  return running_extreme(Combine::min, x, dim);
}

Tensor diff(const Tensor& x, int64_t n, int64_t dim) {
  BRAZE_OPERATOR(diff, x, n, dim);
  require_rank(x, "tensor", 1);
  const int axis = wrap_dim(dim, x.dim());
  if (n < 0) reject("n must not be negative, and is {}", n);
  Tensor result = x;
  for (int64_t i = 0; i < n && (i == 0 || result.size(axis) > 0); ++i) {
    const Tensor later = slice(result, axis, 1);
    const Tensor earlier = slice(result, axis, 0, -1);
    result = x.dtype() == boolean ? later ^ earlier : later - earlier;
  }
  return n == 0 ? copy_of(x) : result;
}

}  // namespace braze
