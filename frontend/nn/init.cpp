#include "braze/nn/init.hpp"

#include <cmath>

#include "braze/ops.hpp"
#include "frontend/ops/common/views.hpp"

namespace braze::nn::init {

using namespace frontend;

namespace {

double fan_of(const char* name, const Tensor& weight, Fan mode) {
  if (weight.dim() < 2) fail("{}: needs at least 2 dimensions, and the shape is {}", name, show(weight.shape()));
  const Dim window = product(part_of(weight.shape(), 2, weight.dim()));
  return std::max(static_cast<double>(weight.size(mode == Fan::in ? 1 : 0) * window), 1.0);
}

double xavier_spread(const char* name, const Tensor& weight, double gain) {
  return gain * std::sqrt(2 / (fan_of(name, weight, Fan::in) + fan_of(name, weight, Fan::out)));
}

double kaiming_spread(const char* name, const Tensor& weight, const KaimingOptions& options) {
  return std::sqrt(2 / (1 + options.a * options.a) / fan_of(name, weight, options.mode));
}

void uniform_with_spread(Tensor& weight, double std) {
  uniform_(weight, -std::numbers::sqrt3 * std, std::numbers::sqrt3 * std);
}

/// By the inverse of the distribution function, which is accurate in the lower tail.
Tensor truncated_normal(const Tensor& like, const double& low, const double& high) {
  if (low > 0) return -truncated_normal(like, -high, -low);
  auto below = [](double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; };
  return special::ndtri(below(low) + (below(high) - below(low)) * rand_like(like, {.dtype = f64}));
}

}  // namespace

void uniform_(Tensor weight, double a, double b) { weight.copy_(uniform_like(weight, a, b)); }

void normal_(Tensor weight, double mean, double std) { weight.copy_(normal(full_like(weight, mean), std)); }

void trunc_normal_(Tensor weight, double mean, double std, double a, double b) {
  if (!(std > 0 && a <= b)) fail("trunc_normal_: needs a positive std and a <= b, and got {}, {} and {}", std, a, b);
  const Tensor drawn =
      enter<Eagerly::fused>("trunc_normal_", truncated_normal, weight, (a - mean) / std, (b - mean) / std);
  weight.copy_(clamp(mean + std * drawn, a, b));
}

void xavier_uniform_(Tensor weight, double gain) {
  uniform_with_spread(weight, xavier_spread("xavier_uniform_", weight, gain));
}

void xavier_normal_(Tensor weight, double gain) {
  const double std = xavier_spread("xavier_normal_", weight, gain);
  normal_(std::move(weight), 0, std);
}

void kaiming_uniform_(Tensor weight, const KaimingOptions& options) {
  uniform_with_spread(weight, kaiming_spread("kaiming_uniform_", weight, options));
}

void kaiming_normal_(Tensor weight, const KaimingOptions& options) {
  const double std = kaiming_spread("kaiming_normal_", weight, options);
  normal_(std::move(weight), 0, std);
}

// The signs make the draw uniform among orthogonal matrices.
void orthogonal_(Tensor weight, double gain) {
  fan_of("orthogonal_", weight, Fan::in);
  const Tensor drawn = flatten(randn_like(weight, {.dtype = compute_type(weight.dtype())}), 1);
  const bool is_wide = drawn.size(0) < drawn.size(1);
  const auto [q, r] = linalg::qr(is_wide ? adjoint(drawn) : drawn);
  const Tensor signed_q = q * sgn(diagonal(r)) * gain;
  weight.copy_(reshape(is_wide ? adjoint(signed_q) : signed_q, weight.shape()));
}

}  // namespace braze::nn::init
