#include <algorithm>

#include "braze/ops.hpp"
#include "frontend/ops/common/moments.hpp"
#include "frontend/ops/common/views.hpp"
#include "frontend/tracing/composite.hpp"
#include "frontend/tracing/own_derivative.hpp"

namespace braze {

using namespace frontend;

namespace {

/// A weight, a bias or a statistic, checked and ready to broadcast against the dimensions from `first` on.
Tensor parameter(const Tensor& given, std::string_view name, const Tensor& x, int64_t first, const Shape& shape) {
  const DType wide = compute_type(x.dtype());
  if (given.shape() != shape || (given.dtype() != x.dtype() && given.dtype() != wide)) {
    reject("the {} is {}{}, and must be {}{}", name, to_string(given.dtype()), show(given.shape()),
           to_string(x.dtype()), show(shape));
  }
  return reshape(cast(given, wide), spliced(std::vector<int64_t>(x.dim() - first - std::ssize(shape), 1), 0, 0, shape));
}

/// Scales and shifts along the dimensions [first, end), and rounds to the dtype of `x`.
Tensor affine(Tensor result, const Tensor& x, int64_t first, int64_t end, const NormOptions& options) {
  const Shape shape = part_of(x.shape(), first, end);
  if (options.weight) result = result * parameter(*options.weight, "weight", x, first, shape);
  if (options.bias) result = result + parameter(*options.bias, "bias", x, first, shape);
  return cast(result, x.dtype());
}

/// `moments` are those of `x` over `dims`. Its parts have a derivative with twice the reductions of this one.
Tensor standardized(const Tensor& x, const Moments& moments, const std::vector<int>& dims, const Dim& count,
                    double eps) {
  const Tensor scale = rsqrt(moments.squares / count + eps);
  return with_derivative(moments.centered * scale, {x, scale},
                         [dims](const Tensor& g, const Tensors& in, const Tensor& y) {
                           auto average = [&](const Tensor& v) { return mean(v, dims, {.keepdim = true}); };
                           return Tensors{(g - average(g) - y * average(g * y)) * in[1]};
                         });
}

/// To a mean of 0 and a variance of 1 over the dimensions from `first` on.
Tensor standardize(const Tensor& x, int64_t first, double eps) {
  require_floating_point(x);
  const Tensor wide = to_compute_type(x);
  const std::vector<int> dims = dims_between(first, x.dim());
  return standardized(wide, moments(wide, dims), dims, product(part_of(x.shape(), first, x.dim())), eps);
}

int64_t first_normalized(const Tensor& x, const Shape& normalized_shape) {
  const int64_t first = x.dim() - std::ssize(normalized_shape);
  if (normalized_shape.empty() || first < 0 || part_of(x.shape(), first, x.dim()) != normalized_shape) {
    reject("normalized_shape {} must be the last one or more sizes of the input's shape {}", show(normalized_shape),
           show(x.shape()));
  }
  return first;
}

void require_several(const Dim& count, const Tensor& x) {
  if (count == 1) reject("needs more than one value for each channel, and the input has shape {}", show(x.shape()));
}

Tensor normalize_batch(const Tensor& x, const std::optional<Tensor>& running_mean,
                       const std::optional<Tensor>& running_var, const BatchNormOptions& options,
                       const Tensor& momentum) {
  require_floating_point(x);
  require_rank(x, "input", 2);
  if (running_mean.has_value() != running_var.has_value() || (!running_mean && !options.training)) {
    reject("needs both running_mean and running_var, or in training neither");
  }
  if (!(options.eps >= 0)) reject("eps must not be negative, and is {}", options.eps);
  if (options.training && options.eps == 0) reject("eps must be positive in training");
  const Tensor wide = to_compute_type(x);
  const Tensor old_mean = running_mean ? parameter(*running_mean, "running mean", x, 1, {x.size(1)}) : Tensor();
  const Tensor old_var = running_var ? parameter(*running_var, "running variance", x, 1, {x.size(1)}) : Tensor();
  if (!options.training) {
    Tensor scale = rsqrt(old_var + options.eps);
    if (options.weight) scale = scale * parameter(*options.weight, "weight", x, 1, {x.size(1)});
    return composite("batch_norm", affine((wide - old_mean) * scale, x, 1, 2, {.bias = options.bias}),
                     {x, options.weight, options.bias, options.eps, running_mean, running_var});
  }

  std::vector<int> others = dims_between(0, x.dim());
  others.erase(others.begin() + 1);
  const Dim count = product(spliced(x.shape(), 1, 2, {}));
  require_several(count, x);
  const Moments spread = moments(wide, others);
  Tensor result =
      affine(standardized(wide, spread, others, count, options.eps), x, 1, 2, {options.weight, options.bias});
  if (running_mean) {
    require_writable(*running_var);
    auto blend = [&](Tensor running, const Tensor& old, const Tensor& fresh) {
      const Tensor blended = flatten(old) * (1 - momentum) + flatten(fresh) * momentum;
      running.copy_(detach(where(Tensor(count) > 0, blended, flatten(old))));
    };
    blend(*running_mean, old_mean, mean(wide, others, {.keepdim = true}));
    blend(*running_var, old_var, spread.squares / (count - 1));
  }
  return result;
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const NormOptions& options) {
  BRAZE_OPERATOR(layer_norm, x, normalized_shape, options);
  const int64_t first = first_normalized(x, normalized_shape);
  return composite("layer_norm", affine(standardize(x, first, options.eps), x, first, x.dim(), options),
                   {x, options.weight, options.bias, options.eps}, {first});
}

Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const RmsNormOptions& options) {
  BRAZE_OPERATOR(rms_norm, x, normalized_shape, options);
  require_floating_point(x);
  const int64_t first = first_normalized(x, normalized_shape);
  const Tensor wide = to_compute_type(x);
  const double eps = options.eps.value_or(x.dtype() == f64 ? std::numeric_limits<double>::epsilon()
                                                           : std::numeric_limits<float>::epsilon());
  const Tensor scaled = wide * rsqrt(mean(square(wide), dims_between(first, x.dim()), {.keepdim = true}) + eps);
  if (!options.weight) return cast(scaled, x.dtype());
  require_shape(*options.weight, "weight", normalized_shape);  // as in PyTorch, it may have any dtype
  return cast(scaled * *options.weight, x.dtype());
}

Tensor group_norm(const Tensor& x, const Dim& num_groups, const NormOptions& options) {
  BRAZE_OPERATOR(group_norm, x, num_groups, options);
  require_rank(x, "input", 2);
  if (num_groups < 1 || x.size(1) % num_groups != 0)
    reject("{} channels do not divide into {} groups", show(x.size(1)), show(num_groups));
  const Tensor groups = unflatten(x, 1, {num_groups, x.size(1) / num_groups});
  return affine(reshape(standardize(groups, 2, options.eps), x.shape()), x, 1, 2, options);
}

Tensor instance_norm(const Tensor& x, const NormOptions& options) {
  BRAZE_OPERATOR(instance_norm, x, options);
  require_rank(x, "input", 3);
  require_several(product(part_of(x.shape(), 2, x.dim())), x);
  return composite("instance_norm", affine(standardize(x, 2, options.eps), x, 1, 2, options),
                   {x, options.weight, options.bias, options.eps});
}

Tensor batch_norm(const Tensor& x, const std::optional<Tensor>& running_mean, const std::optional<Tensor>& running_var,
                  const BatchNormOptions& options) {
  BatchNormOptions others = options;
  others.momentum = 0;
  return enter<Eagerly::fused>("batch_norm", normalize_batch, x, running_mean, running_var, others,
                               Tensor(options.momentum));
}

Tensor normalize(const Tensor& x, const NormalizeOptions& options) {
  BRAZE_OPERATOR(normalize, x, options);
  const Tensor wide = to_compute_type(x);
  return cast(wide / clamp_min(norm(wide, options.p, options.dim, {.keepdim = true}), options.eps), x.dtype());
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b, int64_t dim, double eps) {
  BRAZE_OPERATOR(cosine_similarity, a, b, dim, eps);
  if (!(eps >= 0)) reject("eps must not be negative, and is {}", eps);
  const Promoted in{a, b};
  return in.finish(sum(normalize(in[0], {2, dim, eps}) * normalize(in[1], {2, dim, eps}), dim));
}

}  // namespace braze
