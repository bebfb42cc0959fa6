// Operators that a saved trace names, so that an exporter can write them whole. docs/traces.md lists them.
#pragma once
#include "braze/tensor.hpp"

namespace braze::frontend {

/// Whether `composite` does anything in the present mode.
bool marks_composites();

/// `result`, which is a new tensor. It is left unmarked if one of the options is symbolic.
Tensor composite(const char* name, const Tensor& result, const std::vector<std::optional<Tensor>>& operands,
                 const Shape& options = {});

}  // namespace braze::frontend
