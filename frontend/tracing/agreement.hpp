// What goes into and comes out of a region has one type, whichever way the program goes.
#pragma once
#include "frontend/tracing/regions.hpp"

namespace braze::frontend {

struct LeafType : ir::Type {
  bool is_weak = false;

  bool operator==(const LeafType&) const = default;
};
/// An undefined leaf has none.
using LeafTypes = std::vector<std::optional<LeafType>>;

/// Copies, in which a number is still one.
Tensors copies_of(Tensors leaves);
/// Copies, in which a number has become a tensor.
Tensors as_tensors(const Tensors& leaves);

/// Gives each number among `types` the type that it takes on beside the leaf in its place, as it would in a plain loop.
/// Returns whether any has changed.
bool promote_numbers(LeafTypes& types, const Tensors& leaves);

/// The leaves with the types of `models`, or an error that shows both. `roles` names the models and then the leaves.
Tensors in_types_of(const char* name, const LeafTypes& models, const Tensors& leaves,
                    const std::array<std::string, 2>& roles);
LeafTypes types_of(const Tensors& leaves);

/// The reverse of `only_defined`: takes tensors off the front of `source`, for the places that have a type.
Tensors take_leaves(const LeafTypes& places, std::span<const Tensor>& source);

/// A tensor of one element as a boolean with no dimensions.
Tensor as_condition(const char* name, const Tensor& x);

}  // namespace braze::frontend
