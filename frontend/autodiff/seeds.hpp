#pragma once
#include "frontend/tracing/tape.hpp"

namespace braze::frontend {

/// Checks tangents or cotangents that a user gave against the tensors that they belong to, and gives them those dtypes.
/// A number is spread out. One for a tensor that has no derivative becomes undefined.
Tensors fit_seeds(const char* name, std::string_view role, Tensors seeds, const Tensors& owners);

}  // namespace braze::frontend
