#include "frontend/autodiff/seeds.hpp"

#include "frontend/ops/common/operands.hpp"

namespace braze::frontend {

Tensors fit_seeds(const char* name, std::string_view role, Tensors seeds, const Tensors& owners) {
  const OperatorScope scope(name);
  if (seeds.size() != owners.size())
    reject("needs a {} for each of {} tensors, and got {}", role, owners.size(), seeds.size());
  for (size_t i = 0; i < seeds.size(); ++i) {
    const Tensor& owner = owners[i];
    if (!owner.defined() || !ir::is_inexact(owner.dtype())) seeds[i] = {};
    if (!seeds[i].defined()) continue;
    if (!is_weak(seeds[i])) require_shape(seeds[i], fmt::format("{} of tensor {}", role, i), owner.shape());
    seeds[i] = spread_to(cast(seeds[i], owner.dtype()), owner.shape());
  }
  return seeds;
}

}  // namespace braze::frontend
