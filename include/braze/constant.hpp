#pragma once
#include "braze/detail/differentiation.hpp"

#pragma GCC visibility push(default)
namespace braze {

namespace detail {
Tensors to_constants(const Tensors& leaves);
}

/// A copy of a tensor or a tree whose elements never change. A jitted function does its work on constants alone once,
/// such as packing weights. The copy is read-only, and shares no memory with the original.
template <class Tree>
Tree constant(const Tree& tree) {
  return detail::with_leaves(tree, detail::to_constants(detail::leaves_of(tree)));
}

}  // namespace braze
#pragma GCC visibility pop
