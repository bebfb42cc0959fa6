// Evaluates the nodes of a small tensor while tracing, so that arithmetic on a shape is a symbolic size again.
#pragma once
#include "ir/graph/graph.hpp"

namespace braze::frontend {

struct KnownElement {
  std::optional<ir::Scalar> present{};  // in the call that is traced
  std::optional<ir::Expr> exact{};      // in every call, if it is a whole number
  bool is_constant = false;
};

struct KnownElements {
  std::vector<KnownElement> elements;
  std::vector<ir::Expr> sizes;  // that they have been made from
};

/// Nothing unless the value is small.
std::optional<KnownElements> find_known_elements(ir::Value value);

}  // namespace braze::frontend
