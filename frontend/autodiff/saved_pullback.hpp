#pragma once
#include "braze/detail/differentiation.hpp"
#include "frontend/tracing/tape.hpp"

namespace braze::frontend {

/// From what a call has computed, and the values of its plan's symbols.
detail::LeafFunction make_pullback(std::shared_ptr<const Backward> backward, Tensors residuals, Shape symbols);

}  // namespace braze::frontend
