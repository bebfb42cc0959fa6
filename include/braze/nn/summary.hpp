#pragma once
#include "braze/detail/named_leaves.hpp"

#pragma GCC visibility push(default)
namespace braze {
namespace detail {

std::string summarize(const NamedLeaves<const Tensor>& model);

}  // namespace detail

namespace nn {

/// A table of a model's tensors, with their shapes and counts. A tied weight counts once.
template <class Model>
std::string summary(const Model& model) {
  return detail::summarize(detail::name_leaves(model));
}

}  // namespace nn
}  // namespace braze
#pragma GCC visibility pop
