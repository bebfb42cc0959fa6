// What the optimizers ask of a model and of their options.
#pragma once
#include "braze/ops/complex.hpp"
#include "braze/optim/optimizers.hpp"
#include "frontend/ops/common/operands.hpp"

namespace braze::frontend {

inline bool is_trained(const detail::Parameters::Leaf& leaf) {
  return !leaf.is_buffer && leaf.tensor->defined() && ir::is_inexact(leaf.tensor->dtype());
}

/// As in PyTorch, the parts of a complex weight are trained as two reals.
inline Tensor as_reals(const Tensor& x) { return is_complex(x.dtype()) ? view_as_real(x) : x; }

inline void require_not_negative(std::initializer_list<std::pair<std::string_view, double>> options) {
  for (const auto& [name, value] : options) {
    if (!(value >= 0)) reject("{} must not be negative, and is {}", name, value);
  }
}

/// Those that are trained, with their ties. It rejects a model with none, and weights that overlap in other ways.
struct TrainedWeights {
  explicit TrainedWeights(const detail::Parameters& model);

  std::vector<size_t> places;  // among the leaves
  Tensors tensors;
  std::vector<int> owners;  // see `find_ties`
};

void require_structure_of(const detail::Parameters& model, const detail::Parameters& gradients);

}  // namespace braze::frontend
