#include "importer/operators/operators.hpp"

namespace braze::importer {
namespace {

double epsilon_of(const Call& c) { return c.real("epsilon", 1e-5F); }

Results batch_normalization(const Call& c) {
  const Tensor x = c[0].dim() == 1 ? unsqueeze(widened(c[0]), 1) : widened(c[0]);
  auto parameter = [&](size_t input) { return c[input].to(x.dtype()); };
  auto normalized = [&](const Tensor& mean, const Tensor& variance) {
    return reshape(batch_norm(x, mean, variance, {.weight = parameter(1), .bias = parameter(2), .eps = epsilon_of(c)}),
                   c[0].shape())
        .to(c[0].dtype());
  };
  if (!c.flag("training_mode") && !c.wants(1)) return normalized(parameter(3), parameter(4));
  Ints axes = axes_between(1, x.dim());
  axes.front() = 0;
  const auto [variance, mean] = var_mean(x, axes, {.correction = 0});
  const double momentum = c.real("momentum", 0.9F);
  auto blend = [&](size_t input, const Tensor& fresh) {
    return (parameter(input) * momentum + fresh * (1 - momentum)).to(c[input].dtype());
  };
  return {normalized(mean, variance), blend(3, mean), blend(4, variance), mean, variance};
}

Results layer_normalization(const Call& c) {
  const Tensor x = c[0], wide = widened(x);
  const int64_t axis = c.axis(-1, x);
  const Shape shape = part(x.shape(), axis, x.dim());
  const bool are_plain = c[1].shape() == shape && (!c.has(2) || c[2].shape() == shape);
  Tensor result = are_plain ? layer_norm(x, shape, {c[1], c.optional(2), epsilon_of(c)})
                            : layer_norm(wide, shape, {.eps = epsilon_of(c)}) * c[1];
  if (!are_plain && c.has(2)) result = result + c[2];
  if (!c.wants(1) && !c.wants(2)) return result.to(x.dtype());
  const auto [variance, mean] = var_mean(wide, axes_between(axis, x.dim()), {.correction = 0, .keepdim = true});
  const DType stashed = c.dtype("stash_type", f32);
  return {result.to(x.dtype()), mean.to(stashed), rsqrt(variance + epsilon_of(c)).to(stashed)};
}

Results rms_normalization(const Call& c) {
  const Tensor x = widened(c[0]);
  return (rms_norm(x, part(x.shape(), c.axis(-1, x), x.dim()), {.eps = epsilon_of(c)}) * c[1]).to(c[1].dtype());
}

// Before opset 21, a group has one scale and one bias.
Results group_normalization(const Call& c) {
  const Tensor x = c[0];
  const Dim groups = c.integer("num_groups");
  auto parameter = [&](size_t input) {
    return c.opset() < 21 ? repeat_interleave(c[input], x.size(1) / groups, 0) : c[input];
  };
  return group_norm(x, groups, {parameter(1), parameter(2), epsilon_of(c)});
}

Results lp_normalization(const Call& c) {
  const Tensor x = widened(c[0]);
  const Tensor length = norm(x, static_cast<double>(c.integer("p", 2)), c.axis(-1, x), {.keepdim = true});
  return where(length == 0, 0, x / length).to(c[0].dtype());
}

Results mean_variance_normalization(const Call& c) {
  const Tensor x = widened(c[0]);
  const auto [spread, mean] = std_mean(x, c.attribute("axes", Ints{0, 2, 3}), {.correction = 0, .keepdim = true});
  return ((x - mean) / (spread + c.real("epsilon", 1e-9F))).to(c[0].dtype());
}

Results local_response_normalization(const Call& c) {
  const Tensor x = widened(c[0]);
  const Dim size = c.integer("size");
  const Tensor neighbours = unfold(pad(movedim(square(x), 1, -1), {(size - 1) / 2, size / 2}), -1, size, 1);
  const Tensor energy = movedim(mean(neighbours, -1), -1, 1) * c.real("alpha", 1e-4F) + c.real("bias", 1);
  return (x / pow(energy, c.real("beta", 0.75))).to(c[0].dtype());
}

}  // namespace

Operators normalization_operators() {
  return {
      {"BatchNormalization", batch_normalization},
      {"GroupNormalization", group_normalization},
      {"InstanceNormalization",
       [](const Call& c) { return group_norm(c[0], c[0].size(1), {c[1], c[2], epsilon_of(c)}); }},
      {"LRN", local_response_normalization},
      {"LayerNormalization", layer_normalization},
      {"LpNormalization", lp_normalization},
      {"MeanVarianceNormalization", mean_variance_normalization},
      {"RMSNormalization", rms_normalization},
  };
}

}  // namespace braze::importer
